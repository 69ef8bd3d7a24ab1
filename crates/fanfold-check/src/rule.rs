//! Every rule: its name, its level unless config says otherwise, and why it exists.

use fanfold_core::Level;

macro_rules! rules {
    ($($rule:ident, $name:literal, $level:ident, $reason:literal;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Serialize)]
        pub enum Rule {
            $(#[serde(rename = $name)] $rule,)*
        }

        impl Rule {
            pub const ALL: &[Self] = &[$(Self::$rule),*];

            pub fn name(self) -> &'static str {
                match self { $(Self::$rule => $name,)* }
            }

            pub fn default_level(self) -> Level {
                match self { $(Self::$rule => Level::$level,)* }
            }

            pub fn reason(self) -> &'static str {
                match self { $(Self::$rule => $reason,)* }
            }
        }
    };
}

rules! {
    Invalid, "invalid", Error, "`fanfold run` refuses the script";
    MissingModel, "missing-model", Warning, "the call runs on the default of whoever launches it, at any price";
    BareAwait, "bare-await", Warning, "a call throws when it stalls or never fits its schema, and that fails the run";
    UnguardedResult, "unguarded-result", Warning, "a call that fails gives null";
    FixedThreshold, "fixed-threshold", Warning, "a voter that failed is dropped, and so counts as a vote against";
    UncappedLoop, "uncapped-loop", Warning, "if the agents never give the answer that ends it, only a ceiling does";
    UnsetBudget, "unset-budget", Warning, "without --budget, `budget.total` is null and `budget.remaining()` is Infinity";
    PromiseInParallel, "promise-in-parallel", Error, "parallel() throws on anything but functions";
    NeedlessBarrier, "needless-barrier", Warning, "every item waits for the slowest before it moves on";
    TightMaxLength, "tight-max-length", Warning, "models count characters badly, so a sound answer can use up its tries";
    UnboundedArray, "unbounded-array", Warning, "one answer can run to any length, and so can the work made from it";
    ClockOrChance, "clock-or-chance", Error, "it throws, because a resumed run must take the same path";
    UnknownGlobal, "unknown-global", Error, "using it throws";
    UnknownOption, "unknown-option", Warning, "the call does not do what it appears to";
    UnknownModel, "unknown-model", Error, "no call can run on it";
    UnknownAgentType, "unknown-agent-type", Error, "the call throws";
    FrontierFanOut, "frontier-fan-out", Warning, "the highest price is paid once for every item";
    ForbiddenTier, "forbidden-tier", Error, "config limits the tiers, with `tiers` in [check]";
    UndeclaredPhase, "undeclared-phase", Warning, "views draw the run's outline from `meta.phases`";
    NullCrash, "null-crash", Error, "one failed agent fails the whole run";
    UncaughtThrow, "uncaught-throw", Warning, "a call throws when it stalls or never fits its schema, and that fails the run";
    ListCrash, "list-crash", Warning, "the schema lets an agent answer so";
    Crash, "crash", Error, "it fails even when every agent succeeds";
    Runaway, "runaway", Warning, "a run stops a script that goes on without waiting, or that fills its memory";
    UnknownRule, "unknown-rule", Warning, "the comment silences nothing";
}

impl Rule {
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|rule| rule.name() == name)
    }

    /// What to tell someone who wrote `name` for a rule.
    pub fn correction(name: &str) -> String {
        let names = || Self::ALL.iter().map(|rule| rule.name());
        match crate::finding::nearest(name, names()) {
            Some(meant) => format!("did you mean `{meant}`?"),
            None => format!("the rules are {}", names().collect::<Vec<_>>().join(", ")),
        }
    }
}
