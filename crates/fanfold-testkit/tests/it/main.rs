mod billing;
mod client;
mod host;
mod openai;
mod refusals;
mod replies;
mod sealed;
