//! Which server certificates a client accepts.
//!
//! A pin decides alone. Without one, a certificate passes on loopback, with the insecure switch, or
//! under the system's roots. In every case the server must prove that it holds the certificate's
//! key.

use std::{
    net::SocketAddr,
    sync::{LazyLock, OnceLock},
};

use rustls::{
    CertificateError, DigitallySignedStruct, Error, SignatureScheme,
    client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    crypto,
    pki_types::{CertificateDer, ServerName, UnixTime},
};

use super::{
    identity::{fingerprint, hex},
    tuning::CRYPTO,
};

/// Loading them takes milliseconds, and most clients never need them.
static SYSTEM_ROOTS: LazyLock<Result<rustls_platform_verifier::Verifier, Error>> =
    LazyLock::new(|| rustls_platform_verifier::Verifier::new(CRYPTO.clone()));

#[derive(Clone, Debug)]
pub(crate) struct Trust {
    /// The name or IP address that a certificate under the system's roots must be for.
    pub host: String,
    /// The SHA-256 of the only certificate to accept.
    pub fingerprint: Option<[u8; 32]>,
    /// Any certificate passes, unless there is a pin.
    pub insecure: bool,
}

/// Checks the certificate of one connection.
#[derive(Debug)]
pub(super) struct Verifier {
    /// What the client has been told to accept.
    trust: Trust,
    /// The server's address is a loopback one.
    loopback: bool,
    /// Why the certificate was refused. It is kept here because an error that passes through TLS is
    /// reworded, and sent to the server.
    refusal: OnceLock<String>,
}

impl Verifier {
    pub fn new(trust: Trust, server: SocketAddr) -> Self {
        Self {
            trust,
            loopback: server.ip().to_canonical().is_loopback(),
            refusal: OnceLock::new(),
        }
    }

    /// Why the certificate was refused, if it was.
    pub fn refusal(&self) -> Option<String> {
        self.refusal.get().cloned()
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        cert: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let host = &self.trust.host;
        let presented = fingerprint(cert);
        let refusal = match self.trust.fingerprint {
            Some(pin) if pin == presented => return Ok(ServerCertVerified::assertion()),
            Some(pin) => format!(
                "{host} presented the fingerprint {}, but {} was expected; ask for the \
                 server's current join URL",
                hex(&presented),
                hex(&pin)
            ),
            None if self.loopback || self.trust.insecure => {
                return Ok(ServerCertVerified::assertion());
            }
            None => {
                let roots = SYSTEM_ROOTS.as_ref().map_err(Error::clone);
                match roots.and_then(|roots| roots.verify_server_cert(cert, chain, name, ocsp, now))
                {
                    Ok(verified) => return Ok(verified),
                    Err(cause) => format!(
                        "the certificate of {host}, with the fingerprint {}, is not valid under \
                         the system's roots ({cause}); use the join URL that the server prints, \
                         which pins it, or the insecure switch",
                        hex(&presented)
                    ),
                }
            }
        };
        self.refusal.get_or_init(|| refusal);
        Err(CertificateError::ApplicationVerificationFailure.into())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        cert: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(
            message,
            cert,
            signature,
            &CRYPTO.signature_verification_algorithms,
        )
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        cert: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let algorithms = &CRYPTO.signature_verification_algorithms;
        let verified = crypto::verify_tls13_signature(message, cert, signature, algorithms);
        if let Err(cause) = &verified {
            let host = &self.trust.host;
            self.refusal
                .get_or_init(|| format!("{host} does not hold its certificate's key ({cause})"));
        }
        verified
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        CRYPTO.signature_verification_algorithms.supported_schemes()
    }
}
