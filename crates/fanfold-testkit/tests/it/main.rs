mod billing;
mod client;
mod host;
mod refusals;
mod replies;
mod sealed;
