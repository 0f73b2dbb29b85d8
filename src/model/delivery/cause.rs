//! Why an attempt failed, in few enough kinds to count.

use strum::{EnumCount, EnumIter, IntoStaticStr};

#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumCount, EnumIter, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Cause {
    Redirect,
    RateLimited,
    ClientError,
    ServerError,
    Timeout,
    Connection,
    Dns,
    Tls,
    BlockedAddress,
    Proxy,
    Token,
    /// No body could be made.
    Payload,
    /// It lay with this machine or this process.
    Internal,
}

impl Cause {
    /// None for a success.
    pub fn of_status(status: u16) -> Option<Self> {
        match status {
            200..300 => None,
            300..400 => Some(Self::Redirect),
            429 => Some(Self::RateLimited),
            400..500 => Some(Self::ClientError),
            _ => Some(Self::ServerError),
        }
    }
}
