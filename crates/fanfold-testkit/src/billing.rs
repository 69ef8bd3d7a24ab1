//! The server's own tokens, prices and prompt cache. They share nothing with the product's, which they check.

use std::{
    collections::HashSet,
    hash::{DefaultHasher, Hash, Hasher},
};

use fanfold_core::{Cost, Usage};

const BYTES_PER_TOKEN: u64 = 4;
/// About what the largest image costs. The real count follows its pixels, and not its bytes.
pub(crate) const IMAGE_TOKENS: u64 = 1600;
/// How many positions are searched for an earlier write, counting the breakpoint's own.
const LOOK_BACK: usize = 20;

/// Billionths of a dollar for each token of input, output and cache read, dearest first.
const PRICES: [(&str, [u64; 3]); 7] = [
    ("fable", [8_000, 40_000, 200]),
    ("gpt-5.6-sol", [5_000, 30_000, 500]),
    ("opus", [4_000, 20_000, 200]),
    ("gpt-5.6-terra", [2_000, 12_000, 200]),
    ("sonnet", [2_000, 10_000, 100]),
    ("gpt-5.6-luna", [200, 1_200, 20]),
    ("haiku", [100, 500, 10]),
];
/// This model bills a whole request at the other prices once its prompt has more tokens than this.
const LONG_PROMPT: (&str, u64, [u64; 3]) = ("claude-haiku-5-5", 100_000, [500, 2_500, 50]);

const SEARCH_PRICE: u64 = 10_000_000;

pub(crate) fn tokens(text: &str) -> u64 {
    (text.len() as u64).div_ceil(BYTES_PER_TOKEN)
}

/// What a request is charged for.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Charge {
    pub usage: Usage,
    /// The part of the cache write that is kept for an hour, and not five minutes.
    pub hour_write_tokens: u64,
    pub searches: u64,
}

pub(crate) struct Bill {
    pub usage: Usage,
    pub cost: Cost,
}

impl Charge {
    /// For the prompt, and for the output.
    pub fn bills(&self, model: &str) -> [Bill; 2] {
        let Self { usage, hour_write_tokens, searches } = *self;
        let [input, output, cache_read] = match LONG_PROMPT {
            (id, tokens, prices) if model.contains(id) && usage.prompt_tokens() > tokens => prices,
            _ => PRICES.into_iter().find(|(family, _)| model.contains(family)).unwrap_or(PRICES[0]).1,
        };
        let for_prompt = usage.input_tokens * input
            + usage.cache_read_tokens * cache_read
            + (usage.cache_write_tokens - hour_write_tokens) * input * 5 / 4
            + hour_write_tokens * input * 2;
        [
            (Usage { output_tokens: 0, ..usage }, for_prompt),
            (
                Usage { output_tokens: usage.output_tokens, ..Usage::default() },
                usage.output_tokens * output + searches * SEARCH_PRICE,
            ),
        ]
        .map(|(usage, nanos)| Bill { usage, cost: Cost::from_nanos(nanos) })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Lifetime {
    FiveMinutes,
    Hour,
}

/// A prompt as the cache sees it: the prefix that ends at each block.
pub(crate) struct Prompt {
    /// A shorter prefix is not cached, and no error says so.
    min_cached_tokens: u64,
    hasher: DefaultHasher,
    prefixes: Vec<Prefix>,
}

struct Prefix {
    hash: u64,
    tokens: u64,
    breakpoint: Option<Lifetime>,
}

impl Prompt {
    pub fn new(min_cached_tokens: u64) -> Self {
        Self { min_cached_tokens, hasher: DefaultHasher::new(), prefixes: Vec::new() }
    }

    /// Adds something that takes no tokens, but that every later prefix depends on.
    pub fn depend_on(&mut self, setting: impl Hash) {
        setting.hash(&mut self.hasher);
    }

    pub fn push(&mut self, content: &str, tokens: u64, breakpoint: Option<Lifetime>) {
        self.depend_on(content);
        self.prefixes.push(Prefix { hash: self.hasher.finish(), tokens: self.tokens() + tokens, breakpoint });
    }

    pub fn mark_end(&mut self, lifetime: Lifetime) {
        if let Some(last) = self.prefixes.last_mut() {
            last.breakpoint.get_or_insert(lifetime);
        }
    }

    pub fn tokens(&self) -> u64 {
        self.prefixes.last().map_or(0, |prefix| prefix.tokens)
    }

    pub fn breakpoints(&self) -> impl Iterator<Item = Lifetime> {
        self.prefixes.iter().filter_map(|prefix| prefix.breakpoint)
    }

    fn cacheable(&self) -> impl Iterator<Item = (usize, &Prefix)> {
        let long_enough = |prefix: &Prefix| prefix.breakpoint.is_some() && prefix.tokens >= self.min_cached_tokens;
        self.prefixes.iter().enumerate().filter(move |(_, prefix)| long_enough(prefix))
    }
}

#[derive(Default)]
pub(crate) struct Cache(HashSet<u64>);

impl Cache {
    /// Splits a prompt into what is read, what is written, and the rest.
    pub fn quote(&self, prompt: &Prompt) -> Charge {
        let (mut read, mut cached, mut cached_for_an_hour) = (0, 0, 0);
        for (index, marked) in prompt.cacheable() {
            let mut searched = prompt.prefixes[..=index].iter().rev().take(LOOK_BACK);
            read = searched.find(|prefix| self.0.contains(&prefix.hash)).map_or(read, |hit| hit.tokens.max(read));
            cached = marked.tokens;
            if marked.breakpoint == Some(Lifetime::Hour) {
                cached_for_an_hour = marked.tokens;
            }
        }
        let usage = Usage {
            input_tokens: prompt.tokens() - cached,
            cache_read_tokens: read,
            cache_write_tokens: cached - read,
            output_tokens: 0,
        };
        Charge { usage, hour_write_tokens: cached_for_an_hour.saturating_sub(read), searches: 0 }
    }

    pub fn write(&mut self, prompt: &Prompt) {
        self.0.extend(prompt.cacheable().map(|(_, prefix)| prefix.hash));
    }
}
