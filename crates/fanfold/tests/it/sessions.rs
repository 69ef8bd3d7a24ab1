//! `fanfold.session()`.

use fanfold_testkit::{ApiError, Request, Response};
use serde_json::json;

use crate::rig::{Expect, Rig, column, rejection};

const THREE_SENDS: &str = "const author = fanfold.session({ tools: [] })
    return Promise.all(['<draft>', '<revise>', '<polish>'].map(prompt => author.send(prompt)))";

/// The sends in a request, in order.
fn sends(request: &Request) -> String {
    let messages = request.json()["messages"].to_string();
    messages.split('<').skip(1).filter_map(|rest| Some(rest.split_once('>')?.0)).collect::<Vec<_>>().join(" ")
}

/// Each answer names the sends that its model has seen.
fn conversing(body: &str) -> Rig {
    let rig = Rig::new(body);
    rig.model(|request| Response::text(sends(request)));
    rig
}

#[test]
fn an_edited_send_continues_from_exactly_the_one_before() {
    let rig = conversing(THREE_SENDS);
    assert_eq!(rig.launch(&[]).result(), json!(["draft", "draft revise", "draft revise polish"]));
    assert_eq!(rig.plan(&[]), ["reused"; 3]);

    rig.edit_flow("<revise>", "<shorten>");
    assert_eq!(rig.plan(&[]), ["reused", "new", "new"]);
    assert_eq!(rig.resume(&[]).result(), json!(["draft", "draft shorten", "draft shorten polish"]));
    assert_eq!(rig.sent().iter().map(Request::turn).collect::<Vec<_>>(), [2, 3]);
}

#[test]
fn a_first_send_that_runs_again_takes_the_later_ones_with_it() {
    let rig = conversing(THREE_SENDS);
    let first = rig.launch(&[]).result();
    assert_eq!(rig.plan(&["--redo", "c1"]), ["redo", "stale", "stale"]);
    assert_eq!(rig.resume(&["--redo", "c1"]).result(), first);
    assert_eq!(rig.sent().len(), 3);
    assert_eq!(rig.plan(&[]), ["reused"; 3]);
}

#[test]
fn a_send_that_fails_is_left_out_of_the_conversation_until_it_succeeds() {
    let rig = Rig::new(THREE_SENDS);
    rig.model(|request| if sends(request).ends_with("revise") { rejection() } else { Response::text(sends(request)) });
    let report = rig.launch(&[]).report(3);
    assert_eq!(report["result"], json!(["draft", null, "draft polish"]));
    assert_eq!(column(&report["failures"], "call"), ["c2"]);

    rig.model(|request| Response::text(sends(request)));
    assert_eq!(rig.resume(&[]).result()[2], "draft revise polish");
}

#[test]
fn each_send_has_its_own_schema() {
    let rig = Rig::new(
        "const judge = fanfold.session({ readOnly: true })
         const schema = { type: 'object', required: ['seen'] }
         return [await judge.send('<a>', { schema }), await judge.send('<b>'), await judge.send('<c>', { schema })]",
    );
    rig.model(|request| match request.tool("StructuredOutput") {
        Some(_) => Response::tool("StructuredOutput", json!({ "seen": sends(request) })),
        None => Response::text(sends(request)),
    });
    assert_eq!(rig.launch(&[]).result(), json!([{ "seen": "a" }, "a b", { "seen": "a b c" }]));
    assert!(rig.sent().iter().all(|request| request.tool("Write").is_none()));
}

#[test]
fn a_full_context_is_summarised_ahead_of_the_new_send() {
    let rig = Rig::new(THREE_SENDS);
    rig.model(|request| match (request.last_user_text().contains("replaced by a summary"), request.turn()) {
        (true, _) => Response::text("<summary>"),
        (false, 3) => ApiError::PromptTooLong { tokens: 2_000_000, maximum: 1_000_000 }.into(),
        (false, _) => Response::text(sends(request)),
    });
    assert_eq!(rig.launch(&[]).result()[2], "draft revise summary polish");
}

#[test]
fn a_coding_program_is_refused_with_the_reason() {
    let rig = Rig::new("return fanfold.session({ model: 'helper/any' }).send('hello')")
        .adjusted(|sealed| sealed.with_config("[providers.helper]\napi = \"acp\"\ncommand = [\"/bin/true\"]"));
    rig.launch(&[]).expect_code(1).says("fanfold.session() cannot run on helper/any");
}
