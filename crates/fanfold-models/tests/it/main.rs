mod faults;
mod messages;
mod rig;
mod routing;
