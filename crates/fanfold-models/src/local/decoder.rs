//! Answers a chat with a loaded model, always taking the likeliest token that is allowed.

use std::{fmt::Display, path::Path, sync::Arc};

use fanfold_core::{StopReason, Usage};
use llguidance::{Matcher, toktrie::TokenizerEnv};

use super::{
    chat::{Answer, Chat},
    grammar::Grammars,
    llama::Llama,
    setback::Setback,
    vocabulary::Vocabulary,
    weights::Weights,
};
use crate::provider::Fault;

/// Tokens evaluated at once. It bounds the memory for attention, and how long a cancelled prompt keeps the cores.
const BATCH_TOKENS: usize = 64;
/// A reply whose last tokens, this many, are one short run repeated would go on until the context is full.
const LOOP_TOKENS: usize = 192;
/// So that a loop has gone round at least four times before it is called one.
const MAX_LOOP_PERIOD: usize = LOOP_TOKENS / 4;

/// Told what has been used so far. Its error stops the work.
pub type Tally<'a> = &'a dyn Fn(Usage) -> Result<(), Fault>;

pub struct Decoder {
    llama: Llama,
    vocabulary: Arc<Vocabulary>,
    grammars: Grammars,
}

impl Decoder {
    pub fn load(path: &Path) -> Result<Self, Setback> {
        let damaged = |cause: candle_core::Error| Setback::Damaged { path: path.to_owned(), cause: cause.to_string() };
        let (mut weights, description) = Weights::open(path).map_err(damaged)?;
        let vocabulary = Arc::new(Vocabulary::new(&description)?);
        Ok(Self {
            llama: Llama::load(&mut weights, description.shape).map_err(damaged)?,
            grammars: Grammars::new(vocabulary.clone())?,
            vocabulary,
        })
    }

    pub fn answer(&mut self, chat: &Chat, tally: Tally<'_>) -> Result<Answer, Fault> {
        let prompt = self.prompt(chat)?;
        let limit = chat.max_tokens.min(self.llama.context_tokens() - prompt.len());
        let mut matcher = chat.schema.as_ref().map(|schema| self.grammars.matcher(schema));
        // The last token is always evaluated, for its scores.
        let shared = self.llama.rewind_to(&prompt[..prompt.len().saturating_sub(1)]);
        let input_tokens = (prompt.len() - shared) as u64;
        let mut usage = Usage { input_tokens, cache_read_tokens: shared as u64, ..Usage::default() };

        let (mut unread, mut reply) = (prompt[shared..].to_vec(), Vec::new());
        let stop = loop {
            if let Some(matcher) = &mut matcher {
                // What the grammar leaves no choice in, such as a field's name, is read in a batch, which is faster.
                let forced = matcher.consume_ff_tokens();
                unread.extend(&forced);
                reply.extend(forced);
                if reply.len() > limit {
                    reply.truncate(limit);
                } else if matcher.is_stopped() {
                    break matcher.get_error().map_or(Ok(StopReason::ToolUse), |error| Err(failed(error)))?;
                }
            }
            usage.output_tokens = reply.len() as u64;
            if is_looping(&reply) {
                let remedy = "Simplify the task, add worked examples, or choose a larger model.";
                return Err(Fault::Rejected(format!("The local model kept repeating itself. {remedy}")));
            } else if reply.len() == limit {
                break if limit == chat.max_tokens { StopReason::OutputLimit } else { StopReason::ContextFull };
            }

            let mut scores = Vec::new();
            for batch in unread.chunks(BATCH_TOKENS) {
                tally(usage)?;
                scores = self.llama.advance(batch).map_err(failed)?;
            }
            let next = self.choose(&scores, matcher.as_mut())?;
            if next == self.vocabulary.eos_token() {
                break if matcher.is_some() { StopReason::ToolUse } else { StopReason::Done };
            }
            reply.push(next);
            unread = vec![next];
        };
        tally(Usage { output_tokens: reply.len() as u64, ..usage })?;

        Ok(match matcher {
            Some(_) => Answer::Json(serde_json::from_slice(&self.vocabulary.tok_trie().decode(&reply)).ok(), stop),
            None => Answer::Text(self.vocabulary.text(&reply).map_err(failed)?, stop),
        })
    }

    fn prompt(&self, chat: &Chat) -> Result<Vec<u32>, Fault> {
        let context = self.llama.context_tokens();
        let too_long = || {
            let remedy = "Shorten or split it, or choose another model.";
            Fault::ContextFull(format!("The prompt does not fit the local model's {context} tokens. {remedy}"))
        };
        // Tokenising megabytes only to refuse them would take seconds and gigabytes.
        let bytes: usize = chat.messages.iter().map(|message| message.content.len()).sum();
        if bytes > context * self.vocabulary.tok_trie().max_token_len() {
            return Err(too_long());
        }
        let prompt = self.vocabulary.prompt(&chat.messages).map_err(failed)?;
        if prompt.len() < context { Ok(prompt) } else { Err(too_long()) }
    }

    fn choose(&self, scores: &[f32], matcher: Option<&mut Matcher>) -> Result<u32, Fault> {
        let trie = self.vocabulary.tok_trie();
        // Some models pad their table past the end of their vocabulary.
        let tokens = 0..scores.len().min(trie.vocab_size()) as u32;
        let likeliest = |allowed: &dyn Fn(u32) -> bool| {
            let allowed = tokens.clone().filter(|&token| allowed(token));
            let best = allowed.max_by(|&a, &b| scores[a as usize].total_cmp(&scores[b as usize]));
            best.ok_or_else(|| failed("no token can follow"))
        };
        let wanted = likeliest(&|_| true)?;
        let Some(matcher) = matcher else { return Ok(wanted) };

        let mask = matcher.compute_mask_or_eos().map_err(failed)?;
        // A model that tries to finish inside a string has said all it has to, and would ramble if made to go on.
        let closing_quote = trie.token_id(b"\"").filter(|&quote| wanted == trie.eos_token() && mask.is_allowed(quote));
        let next = closing_quote.map_or_else(|| likeliest(&|token| mask.is_allowed(token)), Ok)?;
        if next != trie.eos_token() {
            matcher.consume_token(next).map_err(failed)?;
        }
        Ok(next)
    }
}

fn is_looping(reply: &[u32]) -> bool {
    let Some(tail) = reply.last_chunk::<LOOP_TOKENS>() else { return false };
    (1..=MAX_LOOP_PERIOD).any(|period| tail[period..] == tail[..LOOP_TOKENS - period])
}

fn failed(cause: impl Display) -> Fault {
    let cause = fanfold_core::excerpt(&cause.to_string(), 300);
    Fault::Rejected(format!("The local model could not answer: {cause}"))
}
