mod chat;
mod faults;
mod formats;
#[cfg(feature = "local-model")]
mod local;
mod messages;
mod responses;
mod rig;
mod routing;
