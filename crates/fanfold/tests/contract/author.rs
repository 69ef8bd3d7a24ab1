//! `fanfold do` on each back end, and the guide as the real programs find it.

use fanfold_testkit::{Response, require};
use serde_json::json;

use crate::{
    back_end::BackEnd,
    stage::{Stage, result},
};

const META: &str = "export const meta = { name: 'greet', description: 'Greets' }";

fn a_draft_is_repaired_and_run(back_end: BackEnd) {
    let stage = Stage::named(back_end, move |request| {
        let body = match request.body() {
            text if text.contains("error[invalid]") => {
                "return parallel([() => agent('Say hello', { model: 'sonnet' })])"
            }
            text if text.contains("# Your job") => "return (",
            _ => return Response::text("hello"),
        };
        let answer = json!({ "script": format!("{META}\n{body}") });
        if back_end == BackEnd::Acp && request.answer_schema().is_none() {
            return Response::text(answer.to_string());
        }
        Response::structured(answer)
    });
    assert_eq!(result(stage.sealed.run(&["do", "greet", "--author", "sonnet", "--yes", "--json"])), json!(["hello"]));
}

#[test]
fn do_works_on_every_api() {
    [BackEnd::Messages, BackEnd::Responses, BackEnd::Chat].into_iter().for_each(a_draft_is_repaired_and_run);
}

#[test]
#[ignore = "run by scripts/test-peers"]
fn do_works_on_every_program() {
    if require("bwrap") {
        [BackEnd::Claude, BackEnd::Codex, BackEnd::Acp].into_iter().for_each(a_draft_is_repaired_and_run);
    }
}

#[test]
#[ignore = "run by scripts/test-peers"]
fn claude_and_codex_offer_the_installed_skill_to_their_model() {
    // Codex lists the files of skills, without their descriptions.
    for (back_end, program, words, entry) in [
        (BackEnd::Claude, "claude", &["-p", "hi"][..], "How to write, check and run"),
        (BackEnd::Codex, "codex", &["exec", "--skip-git-repo-check", "hi"], "/fanfold/SKILL.md"),
    ] {
        let Stage { sealed, server, .. } = Stage::new(back_end, |_| Response::text("hello"));
        sealed.run(&["guide", "--install"]).expect_code(0);
        let mut command = sealed.program(program);
        command.args(words);
        sealed.start(command).wait().expect_code(0);
        let offered = server.requests().iter().any(|request| request.body().contains(entry));
        assert!(offered, "{program}");
    }
}
