//! Test support: a scripted model [`Server`], a [`RecordingHost`] for testing a back end alone, a [`Sealed`]
//! harness for the built binary, and a [`Mutator`] of input.
//!
//! ```no_run
//! use fanfold_testkit::{ApiError, Response, Sealed, Server};
//! use serde_json::json;
//!
//! let server = Server::start(|request| match (request.number(), request.turn()) {
//!     (1, _) => Response::error(ApiError::Overloaded),
//!     (_, 1) => Response::thinking("Look first.").and_tool("Read", json!({ "file_path": "note.txt" })),
//!     _ => Response::text(&request.tool_results()[0].text),
//! });
//! let sealed = Sealed::new("target/debug/fanfold").with_server(&server);
//! sealed.write("note.txt", "hello");
//! sealed.script("read.js", "return await agent('What does the note say?')");
//!
//! let report = sealed.run(&["run", "read.js", "--json"]).expect_code(0).json();
//! assert_eq!(report["usage"]["costUsd"], server.tally().bill.dollars());
//! ```

mod anthropic;
mod billing;
mod browser;
mod exchange;
mod fuzz;
mod host;
mod nats;
mod openai;
mod process;
mod process_list;
mod programs;
mod request;
mod require;
mod response;
mod rules;
mod sealed;
mod server;
mod wait;
mod wire;

pub use browser::Browser;
pub use fuzz::{Mutator, fuzz};
pub use host::{Recording, RecordingHost, Reservation};
pub use nats::Nats;
pub use process::{Output, Running};
pub use process_list::Process;
pub use programs::peer;
pub use request::{Request, ToolOutput};
pub use require::require;
pub use response::{ApiError, Gate, Response};
pub use rustix::process::Signal;
pub use sealed::Sealed;
pub use server::{Server, Tally};
pub use wait::wait_until;
