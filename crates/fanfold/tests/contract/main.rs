//! What every back end must do, through the built binary. `scripts/test-peers` runs the tests that are ignored here.

mod back_end;
mod cases;
mod choice;
mod llama;
mod programs;
mod stage;
mod stand_ins;

/// Makes a test of each case on each back end, named as in `claude::refusal`.
macro_rules! contract {
    ($($case:ident),* $(,)?) => {
        contract!(@on messages Messages [] $($case)*);
        contract!(@on responses Responses [] $($case)*);
        contract!(@on chat Chat [] $($case)*);
        contract!(@on claude Claude [ignore = "run by scripts/test-peers"] $($case)*);
        contract!(@on codex Codex [ignore = "run by scripts/test-peers"] $($case)*);
        contract!(@on acp Acp [ignore = "run by scripts/test-peers"] $($case)*);
    };
    (@on $module:ident $back_end:ident $attributes:tt $($case:ident)*) => {
        mod $module {
            $(contract!(@test $back_end $attributes $case);)*
        }
    };
    (@test $back_end:ident [$($attribute:meta)?] $case:ident) => {
        #[test]
        $(#[$attribute])?
        fn $case() {
            crate::cases::$case(crate::back_end::BackEnd::$back_end);
        }
    };
}

contract!(
    text,
    awkward_prompts,
    schema_with_optional_fields,
    tool_use,
    deny_rules,
    skills,
    refusal,
    throttling,
    spent_quota,
    stall,
    cancellation,
    resume_in_mid_agent,
);
