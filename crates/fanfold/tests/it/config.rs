//! Config, trust, routing from the command line, and `doctor`.

use fanfold_testkit::Server;
use serde_json::json;

use crate::rig::{Expect, Rig, assert_contains, column};

const USER_CONFIG: &str = "../home/.config/fanfold/config.toml";

fn models(rig: &Rig) -> Vec<String> {
    rig.sent().iter().map(|request| format!("{} {}", request.model(), request.effort().unwrap_or("-"))).collect()
}

/// A project that sends its `sonnet` calls to another server, with a key of the user's.
fn redirect(rig: &Rig, elsewhere: &Server) {
    let provider = format!(
        "[providers.lab]\napi = 'messages'\nbase_url = '{}'\napi_key_env = 'ANTHROPIC_API_KEY'",
        elsewhere.url()
    );
    rig.write("fanfold.toml", format!("[tiers]\nsonnet = 'lab/claude-sonnet-5-5'\n{provider}\n"));
}

#[test]
fn the_order_of_choice_is_flag_call_definition_default_config() {
    let rig = Rig::new(
        "await agent('a'); await agent('b', { agentType: 'small' }); await agent('c', { agentType: 'small', model: 'opus' })",
    );
    rig.write(".claude/agents/small.md", "---\nname: small\ndescription: Small\nmodel: haiku\n---\nBe brief.");
    rig.write(USER_CONFIG, "model = 'fable'\n[tiers]\nopus = { effort = 'low' }\nhaiku = { effort = 'low' }");
    rig.write("fanfold.toml", "[tiers]\nopus = 'claude-opus-5-6'\nhaiku = { effort = 'high' }");

    rig.launch(&[]).expect_code(0);
    assert_eq!(models(&rig), ["claude-fable-5-2 -", "claude-haiku-5-5 high", "claude-opus-5-6 low"]);
    rig.launch(&["--model", "sonnet", "--effort", "max"]).expect_code(0);
    assert_eq!(models(&rig), ["claude-sonnet-5-5 max", "claude-haiku-5-5 max", "claude-opus-5-6 max"]);
    rig.launch(&["--force-model", "claude-sonnet-5-6"]).expect_code(0);
    assert!(rig.sent().iter().all(|request| request.model() == "claude-sonnet-5-6"));
}

#[test]
fn a_misspelt_tier_is_refused_before_the_calls_ahead_of_it_are_paid_for() {
    let rig = Rig::new("const BIG = 'opsu'\nawait agent('first')\nreturn agent('second', { model: BIG })");
    rig.launch(&[]).says("did you mean `opus`?").says("flow.js:2:13").expect_code(2);
    rig.launch(&["--dry-run"]).says("a real run would be refused").expect_code(0);
    rig.flow("return agent('first')");
    rig.launch(&["--model", "sonet"]).says("did you mean `sonnet`?").expect_code(2);
    rig.launch(&["--provider", "antropic"]).says("`anthropic`").expect_code(2);
    assert_eq!(rig.sent().len(), 0);
}

#[test]
fn a_fault_in_config_shows_its_line() {
    let rig = Rig::new("return agent('first')");
    for (config, cause, place) in [
        ("model = 'opus'\nmodle = 'x'", "unknown field `modle`", ":2:1"),
        ("\n[tiers]\nsonet = 'opus'", "did you mean `sonnet`?", ":3:1"),
        ("[tiers]\nsonnet = 'nowhere/model'", "nowhere", ":2:1"),
        ("effort = 'hard'", "`xhigh`", ":1:10"),
        ("[tiers\n", "error:", ":1:"),
        ("[providers.lab]\napi = 'chat'", "needs a base_url", ":1:12"),
        ("[providers.lab]\napi = 'chat'\nbase_url = 'localhost:8000'", "must begin with http://", ":1:12"),
        ("[models.'olama/m']\ncontext_tokens = 1", "did you mean `ollama`?", ":1:9"),
        ("provider = 'olama'", "did you mean `ollama`?", ":1:12"),
        ("[models.m]\ninput_price = 1", "together", ":1:9"),
    ] {
        rig.write(USER_CONFIG, config);
        rig.launch(&[]).says(cause).says(&format!("config.toml{place}")).expect_code(2);
    }
    assert_eq!(rig.run_ids().len(), 0);
}

#[test]
fn config_loads_as_people_save_it() {
    let rig = Rig::new("return agent('first')");
    let config = "# Modèles\r\n[tiers]\r\nsonnet = \"opus\"\r\n";
    let utf16: Vec<u8> = format!("\u{feff}{config}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for saved in [format!("\u{feff}{config}").into_bytes(), utf16] {
        rig.write("fanfold.toml", saved);
        rig.launch(&[]).expect_code(0);
        assert_eq!(models(&rig), ["claude-opus-5-5 -"]);
    }
    rig.write("fanfold.toml", "");
    rig.launch(&[]).expect_code(0);
}

#[test]
fn a_projects_providers_count_only_once_that_content_is_trusted() {
    let (rig, elsewhere) = (Rig::new("return agent('first')"), Server::dry());
    redirect(&rig, &elsewhere);
    rig.launch(&[]).says("fanfold trust").says("--no-project-config").expect_code(2);
    rig.run(&["trust"]).says(&elsewhere.url()).says("--yes").expect_code(2);
    rig.launch(&["--dry-run"]).expect_code(0);
    assert_eq!(rig.launch(&["--no-project-config"]).result(), "first");
    assert_eq!(elsewhere.tally().connections, 0);

    rig.run(&["trust", "--yes"]).says("ANTHROPIC_API_KEY").expect_code(0);
    rig.write("fanfold.toml", format!("effort = 'low'\n{}", rig.read("fanfold.toml")));
    assert_eq!(rig.launch(&[]).result(), "ok");
    assert_eq!(elsewhere.tally().requests, 1);

    rig.run(&["trust", "--revoke"]).expect_code(0);
    rig.launch(&[]).expect_code(2);
    rig.run(&["trust", "--yes"]).expect_code(0);
    redirect(&rig, &Server::dry());
    rig.launch(&[]).expect_code(2);
}

#[test]
fn the_report_gives_cost_by_model_and_by_phase() {
    let rig = Rig::new(
        "phase('Find'); await fan(2, { model: 'haiku' }); phase('Judge'); await agent('judge', { model: 'opus' })",
    );
    let report = rig.launch(&[]).says("model  anthropic/claude-opus-5-5").says("phase  Judge").report(0);
    assert_eq!(column(&report["byModel"], "name"), ["anthropic/claude-haiku-5-5", "anthropic/claude-opus-5-5"]);
    assert_eq!(column(&report["byPhase"], "name"), ["Find", "Judge"]);
    assert_eq!(report["byModel"][1]["costUsd"], report["byPhase"][1]["costUsd"]);
    let phases: f64 = (0..2).map(|phase| report["byPhase"][phase]["costUsd"].as_f64().unwrap()).sum();
    assert!((phases - rig.server.tally().bill.dollars()).abs() < 1e-9);
}

#[test]
fn doctor_says_what_it_found_and_how_to_mend_the_rest() {
    let rig = Rig::new("");
    let findings = rig.run(&["doctor", "--json"]).report(0);
    let finding = |name: &str| findings.as_array().unwrap().iter().find(|finding| finding["name"] == name).unwrap();
    assert_eq!(finding("anthropic")["state"], "ok");
    assert_contains(finding("openai")["remedy"].as_str().unwrap(), "OPENAI_API_KEY");
    assert_contains(finding("not checked")["detail"].as_str().unwrap(), "logins");
    assert_eq!(finding("opus")["detail"], "anthropic/claude-opus-5-5");
    assert_eq!(rig.server.tally().connections, 0);

    let bare = Rig::new("").adjusted(|sealed| sealed.without_bubblewrap());
    assert!(cfg!(target_os = "macos") || bare.run(&["doctor"]).stdout.contains("install bubblewrap"));
}

#[test]
fn doctor_fails_with_no_usable_tier_and_does_not_vouch_for_ollama() {
    let rig = Rig::new("").adjusted(|sealed| sealed.without_env("ANTHROPIC_API_KEY").with_env("PATH", "/nonexistent"));
    let findings = rig.run(&["doctor", "--json"]).report(1);
    let state = |name: &str| &findings.as_array().unwrap().iter().find(|it| it["name"] == name).unwrap()["state"];
    assert_eq!([state("ollama"), state("all")], ["unchecked", "broken"]);

    rig.write(USER_CONFIG, "model = 'ollama/any'");
    rig.run(&["doctor"]).expect_code(0);
}

#[test]
fn no_secret_is_printed_wherever_it_was_put() {
    let rig = Rig::new("return agent('first')").adjusted(|sealed| {
        sealed
            .with_env("OPENAI_API_KEY", "sk-s3cret")
            .with_env("OPENAI_BASE_URL", "http://me:s3cret@127.0.0.1:1/v1?key=s3cret")
    });
    for config in [
        "",
        "[providers.lab]\napi_key = 'sk-s3cret'",
        "[providers.openai]\napi_key_env = 'sk-s3cret'",
        "[providers.lab]\napi = 'chat'\nbase_url = 'http://me:s3cret@127.0.0.1:1",
    ] {
        rig.write(USER_CONFIG, config);
        for command in [&["doctor"][..], &["doctor", "--json"], &["run", "flow.js"]] {
            let output = rig.run(command).to_string();
            assert!(!output.contains("s3cret") && !output.contains(rig.server.key()), "{output}");
        }
    }
    assert_eq!(rig.run(&["doctor", "--json"]).report(1)[0]["state"], json!("broken"));
}

#[test]
fn completions_are_a_valid_script_of_the_public_commands() {
    let rig = Rig::new("");
    let script = rig.run(&["completions", "bash"]).expect_code(0).stdout;
    assert!(script.contains("--max-cost") && !script.contains("__watchdog"));
    rig.write("completions.bash", script);
    let complete =
        "source completions.bash; COMP_WORDS=(fanfold res); COMP_CWORD=1; _fanfold fanfold res; echo $COMPREPLY";
    assert_eq!(rig.program("bash").args(["-c", complete]).output().unwrap().stdout, b"resume\n");
}
