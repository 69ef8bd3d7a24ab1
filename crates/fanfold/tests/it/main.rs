//! The built binary, in a sealed environment, against a scripted model server.

mod agents;
mod args;
mod ceilings;
mod config;
mod conformance;
mod crashes;
mod detach;
mod journal;
mod needs;
mod output;
mod processes;
mod project;
mod provider;
mod resume;
mod retries;
mod rig;
mod sandbox;
mod scripts;
mod staleness;
mod statuses;
mod steering;
mod terminal;
mod web;
