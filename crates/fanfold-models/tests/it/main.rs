mod faults;
#[cfg(feature = "local-model")]
mod local;
mod messages;
mod rig;
mod routing;
