//! Joining, loading and leaving: the rules of the Sentinel and of a Connection, at both ends.

mod address;
mod applicant;
mod bucket;
mod census;
mod client_end;
mod gauge;
mod hubs;
mod intake;
mod joiner;
mod journey;
mod latest;
mod roster;
mod server_end;

pub(crate) use address::{Address, DEFAULT_BIND, Target, bind_address};
pub use applicant::Applicant;
pub(crate) use bucket::Bucket;
pub(crate) use client_end::ClientEnd;
#[cfg(feature = "sim")]
pub(crate) use client_end::MAX_SERVER_MESSAGE;
use hubs::Hubs;
pub(crate) use hubs::check_name;
pub(crate) use joiner::Joiner;
pub(crate) use journey::Journey;
pub(crate) use roster::{Roster, Standing};
pub(crate) use server_end::ServerEnd;
