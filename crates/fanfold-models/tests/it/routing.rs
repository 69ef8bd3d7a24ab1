use std::{
    fs,
    os::unix::fs::{OpenOptionsExt, symlink},
};

use fanfold_core::{
    Effort::{High, Low, Max, Medium, Xhigh},
    Pause, Refusal, TIERS, Usage,
};
use fanfold_models::{Program, ProgramKind, Router, RouterSetup, Wanted};
use tempfile::TempDir;

use crate::rig::{configured_router, router_with};

const KEY: &[(&str, &str)] = &[("ANTHROPIC_API_KEY", "made-up")];

fn plan(router: &Router, model: Option<&str>) -> Result<String, Refusal> {
    router.plan(Wanted { model, tools: true, ..Wanted::default() })
}

#[test]
fn a_name_is_a_tier_an_id_or_a_providers_model() {
    let router = router_with(KEY, Some("haiku"), None);
    for (name, id) in [
        (None, "claude-haiku-5-5"),
        (Some("inherit"), "claude-haiku-5-5"),
        (Some("Opus"), "claude-opus-5-5"),
        (Some("sonnet[1m]"), "claude-sonnet-5-5"),
        (Some("anthropic/fable"), "claude-fable-5-2"),
        (Some("claude-next"), "claude-next"),
        (Some("anthropic/lab/model"), "lab/model"),
    ] {
        assert_eq!(plan(&router, name), Ok(format!("anthropic/{id}")));
    }
    assert_eq!((router.provider(), router.metered()), (Some("anthropic"), true));
    assert!(router.describe().starts_with("anthropic/claude-haiku-5-5"));
}

#[test]
fn an_unknown_name_is_refused_with_a_suggestion() {
    let router = router_with(&[], None, None);
    assert_eq!(router.check("sonet"), Err("unknown model `sonet`: did you mean `sonnet`?".into()));
    for name in ["", "nonesuch"] {
        assert!(router.check(name).unwrap_err().contains("name a tier"), "{name}");
    }
    assert_eq!(router.check("opus"), Ok(()));
    let fallback = &["opsu".to_owned()];
    let refusal = router_with(KEY, None, None).plan(Wanted { fallback, ..Wanted::default() });
    assert!(matches!(refusal, Err(Refusal::Unsupported(message)) if message.contains("`opus`")));
}

#[test]
fn with_no_key_the_run_pauses_and_says_how_to_get_one() {
    for (model, fixed) in [(None, None), (Some("claude-opus-5-5"), None), (None, Some("anthropic"))] {
        let refusal = plan(&router_with(&[("ANTHROPIC_API_KEY", " ")], None, fixed), model);
        let Err(Refusal::Blocked(Pause::Provider { message })) = refusal else { panic!("{refusal:?}") };
        assert!(message.contains("set ANTHROPIC_API_KEY"), "{message}");
    }
}

#[test]
fn a_run_that_began_on_the_local_model_can_use_tools_once_it_has_a_key() {
    assert_eq!(plan(&router_with(KEY, None, Some("local")), None), Ok("anthropic/claude-sonnet-5-5".into()));
}

fn setup(variables: &[(&str, &str)], config: &str, change: impl FnOnce(&mut RouterSetup<'_>)) -> Router {
    configured_router(variables, &serde_json::from_str(config).unwrap(), change)
}

/// A folder for the `PATH`, with programs that are never run.
fn programs(names: &[&str]) -> TempDir {
    let folder = TempDir::new().unwrap();
    for name in names {
        fs::OpenOptions::new().write(true).create_new(true).mode(0o755).open(folder.path().join(name)).unwrap();
    }
    folder
}

#[test]
fn tiers_resolve_on_the_first_provider_that_is_set_up() {
    let (both, codex) = (programs(&["claude", "codex"]), programs(&["codex"]));
    let variables = [
        ("ANTHROPIC_API_KEY", "made-up", "anthropic/claude-opus-5-5"),
        ("OPENAI_API_KEY", "made-up", "openai/gpt-6.3-astra"),
        ("PATH", both.path().to_str().unwrap(), "claude-code/opus"),
        ("PATH", codex.path().to_str().unwrap(), "codex/gpt-6.3-astra"),
        ("GEMINI_API_KEY", "made-up", "gemini/gemini-4-carbon"),
        ("OPENROUTER_API_KEY", "made-up", "openrouter/anthropic/claude-opus-5.5"),
    ];
    for first in 0..variables.len() {
        let set: Vec<_> = variables[first..].iter().map(|(name, value, _)| (*name, *value)).collect();
        let router = router_with(&set, None, None);
        assert_eq!(plan(&router, Some("opus")).unwrap(), variables[first].2);
        for tier in TIERS {
            let usage = Usage { output_tokens: 1, ..Usage::default() };
            assert!(!router.bill(&plan(&router, Some(tier)).unwrap(), "", usage).estimated, "{first} {tier}");
        }
    }
    let router = router_with(&[("PATH", both.path().to_str().unwrap())], None, None);
    assert_eq!(plan(&router, Some("gpt-5.5")).unwrap(), "codex/gpt-5.5");
    assert_eq!(plan(&router, Some("claude-opus-5")).unwrap(), "claude-code/claude-opus-5");
    assert!(router.describe().starts_with("claude-code/sonnet (also available: codex"));
}

#[test]
fn a_program_is_found_only_by_an_absolute_path_and_only_if_it_can_run() {
    let folder = programs(&["claude"]);
    fs::write(folder.path().join("codex"), "").unwrap();
    let relative =
        "../".repeat(std::env::current_dir().unwrap().components().count()) + folder.path().to_str().unwrap();
    let ready = |path: &str, name: &str| {
        router_with(&[("PATH", path)], None, None).survey().iter().any(|status| status.name == name && status.ready)
    };
    let absolute = folder.path().to_str().unwrap();
    assert_eq!(
        [ready(absolute, "claude-code"), ready(absolute, "codex"), ready(&relative, "claude-code")],
        [true, false, false]
    );
}

#[test]
fn a_program_that_agents_could_change_is_used_only_if_config_gives_its_path() {
    let (workspace, installed, links) = (programs(&["claude"]), programs(&["claude"]), programs(&[]));
    let [inside, outside] = [&workspace, &installed].map(|folder| folder.path().join("claude"));
    let found = |folders: &[&TempDir], config: &str| {
        let path = std::env::join_paths(folders.iter().map(|folder| folder.path())).unwrap();
        let variables = [("PATH", path.to_str().unwrap())];
        let router = setup(&variables, config, |setup| setup.writable = vec![workspace.path().into()]);
        let routes = router.routes(Wanted { model: Some("claude-code"), ..Wanted::default() });
        routes.ok().map(|mut routes| routes.remove(0).program.unwrap().command.remove(0))
    };
    let naming = |command: &str| format!(r#"{{ "providers": {{ "claude-code": {{ "command": [{command:?}] }} }} }}"#);
    assert_eq!(found(&[&workspace, &installed], "{}"), Some(outside.clone().into()));
    assert_eq!(found(&[&workspace], &naming("claude")), None);
    assert_eq!(found(&[], &naming(inside.to_str().unwrap())), Some(inside.clone().into()));

    symlink(&inside, links.path().join("claude")).unwrap();
    assert_eq!(found(&[&links], "{}"), None);
    fs::remove_file(&inside).unwrap();
    symlink(outside, inside).unwrap();
    assert_eq!(found(&[&links, &workspace], "{}"), None);
}

#[test]
fn a_malformed_address_does_not_send_the_work_to_the_next_provider() {
    let variables = [KEY[0], ("ANTHROPIC_BASE_URL", "gateway"), ("OPENAI_API_KEY", "made-up")];
    assert!(matches!(plan(&router_with(&variables, None, None), None), Err(Refusal::Blocked(_))));
}

#[test]
fn the_order_of_choice_holds() {
    let config = r#"{ "model": "haiku", "tiers": { "opus": { "model": "openai" }, "fable": { "model": "sonnet" } } }"#;
    let keys = [KEY[0], ("OPENAI_API_KEY", "made-up")];
    let router = setup(&keys, config, |_| {});
    let plans = [None, Some("opus"), Some("fable"), Some("anthropic/opus")].map(|name| plan(&router, name).unwrap());
    let [haiku, sonnet, opus] = ["haiku", "sonnet", "opus"].map(|tier| format!("anthropic/claude-{tier}-5-5"));
    assert_eq!(plans, [haiku, "openai/gpt-6.3-astra".into(), sonnet.clone(), opus]);
    assert_eq!(plan(&setup(&keys, config, |setup| setup.default_model = Some("sonnet".into())), None), Ok(sonnet));

    let forced = setup(&keys, config, |setup| setup.force_model = Some("ollama/qwen3:8b".into()));
    let routes = forced.routes(Wanted { model: Some("nonesuch"), fallback: &["opus".into()], ..Wanted::default() });
    assert_eq!(routes.unwrap().iter().map(|route| &*route.name).collect::<Vec<_>>(), ["ollama/qwen3:8b"]);
    assert_eq!((&*forced.describe(), forced.metered()), ("ollama/qwen3:8b, for every call", false));
}

#[test]
fn with_no_provider_for_tiers_they_run_on_the_default_model() {
    let router = router_with(&[], Some("ollama/qwen3"), None);
    assert_eq!(plan(&router, Some("opus")).unwrap(), "ollama/qwen3");
    assert!(router.describe().starts_with("ollama/qwen3, also for tiers"));
    let resumed_with_a_key = router_with(KEY, Some("ollama/qwen3"), router.provider());
    assert_eq!(plan(&resumed_with_a_key, Some("opus")).unwrap(), "ollama/qwen3");
    assert!(
        router_with(KEY, Some("ollama/qwen3"), None).describe().starts_with("ollama/qwen3, with tiers on anthropic")
    );
}

#[test]
fn effort_comes_from_the_most_particular_place_and_suits_the_model() {
    let config = r#"{
        "effort": "low",
        "tiers": { "opus": { "effort": "high" }, "haiku": { "effort": "high" } },
        "models": { "gpt-6-luna": { "effort": "medium" }, "openai/gpt-6-sol": { "efforts": ["high"] } }
    }"#;
    let effort = |flag, model, effort| {
        let router = setup(&[("OPENAI_API_KEY", "made-up")], config, |setup| setup.effort = flag);
        let wanted = Wanted { model: Some(model), effort, ..Wanted::default() };
        let planned = router.plan(wanted).unwrap();
        router.routes(Wanted { planned: Some(&planned), ..wanted }).unwrap()[0].effort
    };
    assert_eq!(effort(Some(Xhigh), "haiku", Some(Max)), Some(Max));
    assert_eq!(effort(Some(Xhigh), "haiku", None), Some(Xhigh));
    let defaults = ["haiku", "opus", "fable", "gpt-6-sol", "gpt-4o"].map(|model| effort(None, model, None));
    assert_eq!(defaults, [Some(Medium), Some(High), Some(Low), Some(High), None]);
    assert_eq!(effort(None, "gpt-5.1", Some(Max)), Some(High));
}

#[test]
fn routes_mix_models_and_programs() {
    let folder = programs(&["claude", "agent"]);
    let config = r#"{ "providers": { "mine": { "api": "acp", "command": ["agent", "--acp"], "api_key_env": "K" } } }"#;
    let router = setup(&[KEY[0], ("PATH", folder.path().to_str().unwrap())], config, |_| {});
    let wanted = Wanted { model: Some("fable"), fallback: &["mine".into(), "claude-code".into()], ..Wanted::default() };
    let routes = router.routes(wanted).unwrap();
    let names: Vec<_> = routes.iter().map(|route| &*route.name).collect();
    assert_eq!(names, ["anthropic/claude-fable-5-2", "mine", "claude-code/sonnet", "anthropic/claude-opus-5-5"]);
    let command = vec![folder.path().join("agent").into(), "--acp".into()];
    assert_eq!(routes[1].program, Some(Program { kind: ProgramKind::Acp, command, pass_env: vec!["K".into()] }));
    assert_eq!(router.routes(Wanted { planned: Some("mine"), ..wanted }).unwrap(), routes[1..]);
    assert!(router.client(Wanted { planned: Some("mine"), ..wanted }).is_err());
}

#[test]
fn a_price_is_configured_or_listed_or_free_at_home_or_else_the_dearest() {
    let config = r#"{
        "providers": {
            "home": { "api": "chat", "base_url": "http://localhost:1/v1" },
            "away": { "api": "chat", "base_url": "https://example.invalid/v1" }
        },
        "models": { "home/priced": { "input_price": 1, "output_price": 7 } }
    }"#;
    let router = setup(&[], config, |_| {});
    for (route, served, dollars, estimated) in [
        ("home/x", "", 0.0, false),
        ("home/gpt-oss-20b", "", 0.0, false),
        ("home/priced", "", 7.0, false),
        ("home/gpt-5.5-2026-04-23", "", 30.0, false),
        ("home/claude-next", "", 50.0, true),
        ("away/x", "", 50.0, true),
        ("openai/gpt-7-pro", "", 180.0, true),
        ("openrouter/lab/x:free", "", 0.0, false),
        ("claude-code/opus", "claude-haiku-4-5-20251001", 5.0, false),
    ] {
        let bill = router.bill(route, served, Usage { output_tokens: 1_000_000, ..Usage::default() });
        assert_eq!((bill.cost.dollars(), bill.estimated), (dollars, estimated), "{route}");
    }
}

#[test]
fn misspelt_providers_and_config_get_a_suggestion() {
    let router = router_with(&[], None, None);
    for (name, meant) in [
        ("opnai/gpt-5.5", "`openai`"),
        ("codx", "`codex`"),
        ("codex/sonet", "`codex/sonnet`"),
        ("ollama", "`ollama/NAME`"),
    ] {
        assert!(router.check(name).unwrap_err().contains(meant), "{name}");
    }
}

#[test]
fn the_survey_shows_addresses_and_no_secret() {
    let found = |variables: &[(&str, &str)], name: &str| {
        router_with(variables, None, None).survey().into_iter().find(|status| status.name == name).unwrap().found
    };
    let openai = [("OPENAI_API_KEY", "made-up"), ("OPENAI_BASE_URL", "https://me:hush@example.invalid/hush?key=hush")];
    assert_eq!(found(&openai, "openai"), "OPENAI_API_KEY is set, for https://example.invalid");
    for (host, origin) in [
        ("", "http://127.0.0.1:11434"),
        ("0.0.0.0", "http://127.0.0.1:11434"),
        (":8080", "http://127.0.0.1:8080"),
        ("::1", "http://[::1]:11434"),
        ("[::]:9", "http://[::1]:9"),
        ("https://example.invalid/", "https://example.invalid"),
    ] {
        assert_eq!(found(&[("OLLAMA_HOST", host)], "ollama"), format!("{origin}, with no key"));
    }
}
