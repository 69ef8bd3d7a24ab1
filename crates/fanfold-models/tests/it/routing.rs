use fanfold_core::{Pause, Refusal};
use fanfold_models::{Router, Wanted};

use crate::rig::router_with;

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
