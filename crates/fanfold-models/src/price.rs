//! What tokens cost, and how many a sum of money buys.

use fanfold_core::{Cost, Usage};

/// In billionths of a dollar a token.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rates {
    input: u64,
    cache_write: u64,
    cache_read: u64,
    output: u64,
}

impl Rates {
    /// From dollars a million tokens. Writing to the five-minute cache costs a quarter more than plain input.
    pub const fn per_million(input: f64, output: f64, cache_read: f64) -> Self {
        const fn nanos(dollars: f64) -> u64 {
            (dollars * 1e3).round() as u64
        }
        Self {
            input: nanos(input),
            cache_write: nanos(input * 1.25),
            cache_read: nanos(cache_read),
            output: nanos(output),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Price {
    pub rates: Rates,
    /// A request whose prompt has more tokens than this is billed wholly at other rates.
    pub long_prompt: Option<(u64, Rates)>,
}

impl Price {
    pub const FREE: Self = Self::flat(0.0, 0.0, 0.0);

    pub const fn flat(input: f64, output: f64, cache_read: f64) -> Self {
        Self { rates: Rates::per_million(input, output, cache_read), long_prompt: None }
    }

    pub fn is_metered(&self) -> bool {
        *self != Self::FREE
    }

    /// Orders prices from the cheapest.
    pub fn rank(&self) -> impl Ord + use<> {
        (self.rates.output, self.rates.cache_read, self.rates_for(u64::MAX).output)
    }

    pub fn of(&self, usage: Usage) -> Cost {
        let rates = self.rates_for(usage.prompt_tokens());
        [
            (usage.input_tokens, rates.input),
            (usage.cache_write_tokens, rates.cache_write),
            (usage.cache_read_tokens, rates.cache_read),
            (usage.output_tokens, rates.output),
        ]
        .into_iter()
        .map(|(tokens, rate)| Cost::from_nanos(tokens.saturating_mul(rate)))
        .sum()
    }

    /// The cost if the whole prompt is written to the cache and every output token is used.
    pub fn worst_case(&self, prompt_tokens: u64, max_tokens: u32) -> Cost {
        self.of(Usage { cache_write_tokens: prompt_tokens, output_tokens: max_tokens.into(), ..Usage::default() })
    }

    /// The most output tokens, up to `limit`, whose worst case is within `grant`.
    pub fn output_within(&self, grant: Cost, prompt_tokens: u64, limit: u32) -> u32 {
        let left = grant - self.worst_case(prompt_tokens, 0);
        let tokens = left.nanos().checked_div(self.rates_for(prompt_tokens).output);
        tokens.map_or(limit, |tokens| tokens.min(limit.into()) as u32)
    }

    fn rates_for(&self, prompt_tokens: u64) -> Rates {
        match self.long_prompt {
            Some((threshold, rates)) if prompt_tokens > threshold => rates,
            _ => self.rates,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::catalog::{self, VENDORS};

    #[test]
    fn a_long_prompt_raises_the_price_of_the_whole_request() {
        let price = catalog::find("claude-haiku-5-5").unwrap().price;
        let cost = |input_tokens| price.of(Usage { input_tokens, output_tokens: 1_000_000, ..Usage::default() });
        assert_eq!(cost(100_000), Cost::from_dollars(0.51));
        assert_eq!(cost(200_000), Cost::from_dollars(2.60));
    }

    #[test]
    fn no_use_of_a_grant_costs_more_than_the_grant() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..5_000 {
            let vendor = rng.choice(VENDORS).unwrap();
            let price = rng.choice(vendor.models).unwrap().1.price;
            let bound = rng.u64(..300_000);
            let grant = rng.u64(price.worst_case(bound, 4_096).nanos()..=price.worst_case(bound, 32_000).nanos());
            let max_tokens = price.output_within(Cost::from_nanos(grant), bound, 32_000);
            assert!((4_096..=32_000).contains(&max_tokens));

            let cache_write_tokens = rng.u64(..=bound);
            let cache_read_tokens = rng.u64(..=bound - cache_write_tokens);
            let input_tokens = rng.u64(..=bound - cache_write_tokens - cache_read_tokens);
            let usage = Usage { input_tokens, cache_read_tokens, cache_write_tokens, output_tokens: max_tokens.into() };
            assert!(price.of(usage).nanos() <= grant);
        }
    }
}
