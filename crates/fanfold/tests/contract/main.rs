//! What every back end must do, through the built binary. `scripts/test-peers` runs the tests that are ignored here.

mod author;
mod back_end;
mod cases;
mod choice;
mod clients;
mod crew;
mod llama;
mod programs;
mod stage;
mod stand_ins;

/// Makes a test of each case on each back end, named as in `claude::refusal`. A case lists the programs that it needs.
macro_rules! contract {
    ($($case:ident $needs:tt),* $(,)?) => {
        contract!(@on messages Messages [] $($case $needs)*);
        contract!(@on responses Responses [] $($case $needs)*);
        contract!(@on chat Chat [] $($case $needs)*);
        contract!(@on remote Remote [] $($case $needs)*);
        contract!(@on claude Claude [ignore = "run by scripts/test-peers"] $($case $needs)*);
        contract!(@on codex Codex [ignore = "run by scripts/test-peers"] $($case $needs)*);
        contract!(@on acp Acp [ignore = "run by scripts/test-peers"] $($case $needs)*);
    };
    (@on $module:ident $back_end:ident $attributes:tt $($case:ident $needs:tt)*) => {
        mod $module {
            $(contract!(@test $back_end $attributes $case $needs);)*
        }
    };
    (@test $back_end:ident [$($attribute:meta)?] $case:ident $needs:tt) => {
        #[test]
        $(#[$attribute])?
        fn $case() {
            let back_end = crate::back_end::BackEnd::$back_end;
            if $needs.into_iter().chain(back_end.needs()).all(fanfold_testkit::require) {
                crate::cases::$case(back_end);
            }
        }
    };
}

contract!(
    text [],
    awkward_prompts [],
    schema_with_optional_fields [],
    tool_use ["bwrap"],
    deny_rules ["bwrap"],
    quarantine [],
    files ["bwrap"],
    worktree ["bwrap", "git"],
    skills [],
    mcp_tools ["node"],
    refusal [],
    throttling ["bwrap"],
    spent_quota ["bwrap"],
    stall ["bwrap"],
    cancellation ["bwrap", "ps"],
    resume_in_mid_agent ["bwrap", "ps"],
);
