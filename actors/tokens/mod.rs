//! Signed, expiring tokens (JWT), as proof of who a player is.

mod signatures;

use std::{
    fmt,
    time::{Duration, SystemTime},
};

use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Header, Validation, errors::ErrorKind};
use serde::{Deserialize, Serialize};

use crate::actors::server::ServerBuilder;
use crate::actors::small_files::NOT_UTF8;
use crate::error::{Error, Result};

/// The fewest bytes of a secret: as many as the hash has, so that the secret is not the weaker
/// part.
const MIN_SECRET: usize = 32;
/// How far the clocks of the issuer and the server may differ, in seconds.
const LEEWAY: u64 = 5;

#[derive(Serialize, Deserialize)]
struct Claims {
    /// The player's identity.
    sub: String,
    /// When the token expires, in seconds since the Unix epoch.
    exp: u64,
    /// The audience. It is only written, as `jsonwebtoken` checks a token's own by itself.
    #[serde(skip_serializing_if = "Option::is_none", skip_deserializing)]
    aud: Option<String>,
}

/// Verifies JSON Web Tokens of one key and algorithm. A token needs `exp`, and `sub`, which is the
/// player's identity.
#[derive(Clone)]
#[must_use]
pub struct Tokens {
    /// The secret or public key that tokens are verified with.
    key: DecodingKey,
    /// The key that tokens are minted with. Only a secret gives one.
    signer: Option<EncodingKey>,
    /// The one algorithm that a token may name.
    algorithm: Algorithm,
    /// What a token's `aud` must have. Without it, a token must have no `aud`.
    audience: Option<String>,
}

impl Tokens {
    /// For HS256, with a secret of at least 32 bytes that the issuer shares.
    pub fn from_secret(secret: &[u8]) -> Result<Self> {
        if secret.len() < MIN_SECRET {
            return Err(Error::Invalid(format!(
                "a token secret needs {MIN_SECRET} bytes or more, and this has {}",
                secret.len()
            )));
        }
        signatures::install();
        let unusable = |cause| Error::Invalid(format!("the token secret cannot be used: {cause}"));
        let key = DecodingKey::from_secret(secret).map_err(unusable)?;
        let signer = EncodingKey::from_secret(secret).map_err(unusable)?;
        Ok(Self {
            key,
            signer: Some(signer),
            algorithm: Algorithm::HS256,
            audience: None,
        })
    }

    /// For EdDSA, ES256 or RS256, whichever fits the issuer's public key. Such a server cannot mint
    /// tokens.
    pub fn from_public_key(pem: &[u8]) -> Result<Self> {
        signatures::install();
        let (key, algorithm) = if let Ok(key) = DecodingKey::from_ed_pem(pem) {
            (key, Algorithm::EdDSA)
        } else if let Ok(key) = DecodingKey::from_ec_pem(pem) {
            (key, Algorithm::ES256)
        } else if let Ok(key) = DecodingKey::from_rsa_pem(pem) {
            (key, Algorithm::RS256)
        } else {
            let problem = match str::from_utf8(pem) {
                Ok(_) => "this is no Ed25519, P-256 or RSA public key in PEM",
                Err(_) => NOT_UTF8,
            };
            return Err(Error::Invalid(problem.into()));
        };
        Ok(Self {
            key,
            signer: None,
            algorithm,
            audience: None,
        })
    }

    /// Accepts only tokens whose `aud` has this. Without it, only tokens that have no `aud`.
    pub fn audience(self, audience: &str) -> Self {
        Self {
            audience: Some(audience.into()),
            ..self
        }
    }

    /// A token for `identity` that is good for `lifetime` from now.
    pub fn mint(&self, identity: &str, lifetime: Duration) -> Result<String> {
        let signer = self
            .signer
            .as_ref()
            .ok_or_else(|| Error::NotAllowed("a public key cannot mint tokens".into()))?;
        let exp = SystemTime::UNIX_EPOCH
            .elapsed()
            .unwrap_or_default()
            .saturating_add(lifetime)
            .as_secs();
        let claims = Claims {
            sub: identity.into(),
            exp,
            aud: self.audience.clone(),
        };
        jsonwebtoken::encode(&Header::new(self.algorithm), &claims, signer)
            .map_err(|cause| Error::Runtime(format!("cannot sign a token: {cause}")))
    }

    /// The identity in a token. A refusal says why, and holds nothing of the token.
    pub fn verify(&self, token: &[u8]) -> Result<String> {
        let mut rules = Validation::new(self.algorithm);
        rules.leeway = LEEWAY;
        rules.validate_nbf = true;
        if let Some(audience) = &self.audience {
            rules.required_spec_claims.insert("aud".into());
            rules.aud = Some([audience.clone()].into());
        }

        let verified = jsonwebtoken::decode::<Claims>(token.trim_ascii(), &self.key, &rules);
        verified.map(|token| token.claims.sub).map_err(|error| {
            let problem = match error.kind() {
                _ if token.is_empty() => "none was given",
                ErrorKind::ExpiredSignature => "this one has expired",
                ErrorKind::ImmatureSignature => "this one is not valid yet",
                ErrorKind::InvalidSignature | ErrorKind::InvalidAlgorithm => {
                    "this one is not signed by its key"
                }
                ErrorKind::InvalidAudience | ErrorKind::MissingRequiredClaim(_) => {
                    "this one is for another audience"
                }
                _ => "this one is malformed, or lacks `sub` or `exp`",
            };
            Error::Refused(format!("the server needs a token, and {problem}"))
        })
    }
}

impl ServerBuilder {
    /// Admits only clients whose [credential](crate::ClientBuilder::credential) is a valid token.
    /// It replaces the [admission](Self::admission) hook; a hook of your own can call
    /// [`Tokens::verify`].
    pub fn require_tokens(self, tokens: Tokens) -> Self {
        self.admission(move |applicant| {
            std::future::ready(tokens.verify(&applicant.credential).map(Some))
        })
    }
}

impl fmt::Debug for Tokens {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tokens")
            .field("algorithm", &self.algorithm)
            .finish_non_exhaustive()
    }
}
