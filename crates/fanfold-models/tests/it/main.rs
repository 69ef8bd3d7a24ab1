mod chat;
mod faults;
mod formats;
mod fuzz;
#[cfg(feature = "local-model")]
mod local;
mod messages;
mod responses;
mod rig;
mod routing;
