//! How many tokens a request holds, without a tokeniser.

use std::io;

use fanfold_core::{Block, Content, Preamble, Reply, Turn, Usage};
use serde_json::Value;

use crate::Request;

/// More than the largest image takes, once the provider has scaled it.
const IMAGE_TOKENS: u64 = 5_000;
/// More than a provider wraps around one block or tool.
const FRAMING_TOKENS: u64 = 64;
/// More than the instructions that a provider adds when there are tools.
const TOOL_PROMPT_TOKENS: u64 = 1_000;
/// Code and JSON come to about this, and prose to more.
const TYPICAL_BYTES_A_TOKEN: u64 = 3;

#[derive(Default)]
pub struct Size {
    /// Counted by the provider, or allowed for.
    tokens: u64,
    /// Text that no provider has counted yet.
    bytes: u64,
}

impl Size {
    /// Starts from the usage of `model`'s latest reply, if it saw the same start of the conversation.
    pub fn of(request: Request<'_>, model: &str) -> Self {
        let mut size = Self::default();
        let mut same_preamble = true;
        for turn in request.turns.iter().rev() {
            match turn {
                Turn::Reply(reply) if same_preamble && reply.model == model && reply.usage.prompt_tokens() > 0 => {
                    size.tokens += reply.usage.prompt_tokens() + reply.usage.output_tokens + FRAMING_TOKENS;
                    return size;
                }
                Turn::Reply(reply) => {
                    reply.blocks.iter().for_each(|block| size.add_block(block));
                    // Thinking counts at its full length, which its summary does not show.
                    if reply.model == model {
                        size.tokens += reply.usage.output_tokens;
                    }
                }
                Turn::Preamble(_) => same_preamble = false,
                Turn::Task(text) | Turn::Note(text) | Turn::Summary(text) => size.add_text(text),
                Turn::ToolResult(result) => match &result.content {
                    Content::Text(text) => size.add_text(text),
                    Content::Image { .. } => size.tokens += IMAGE_TOKENS,
                },
            }
        }
        size.add_preamble(request.preamble);
        size
    }

    /// No token is shorter than a byte, so the true count cannot pass this.
    pub fn at_most(&self) -> u64 {
        self.tokens + self.bytes
    }

    pub fn likely(&self) -> u64 {
        self.tokens + self.bytes / TYPICAL_BYTES_A_TOKEN
    }

    /// A guess at the usage of a request of this size, for a server that reported none.
    pub fn guess_usage(&self, reply: &Reply) -> Usage {
        let mut output = Self::default();
        for block in &reply.blocks {
            match block {
                Block::Native(reasoning) => output.add_json(reasoning),
                block => output.add_block(block),
            }
        }
        let output_tokens = output.bytes.div_ceil(TYPICAL_BYTES_A_TOKEN);
        Usage { input_tokens: self.likely(), output_tokens, ..Usage::default() }
    }

    fn add_preamble(&mut self, preamble: &Preamble) {
        self.add_text(&preamble.system);
        if !preamble.tools.is_empty() {
            self.tokens += TOOL_PROMPT_TOKENS;
        }
        for tool in &preamble.tools {
            self.add_text(&tool.description);
            self.add_json(&tool.input_schema);
        }
    }

    fn add_block(&mut self, block: &Block) {
        match block {
            Block::Text(text) => self.add_text(text),
            Block::ToolCall(call) => {
                self.add_text(&call.name);
                self.add_json(&call.input);
            }
            Block::Native(_) => {}
        }
    }

    fn add_text(&mut self, text: &str) {
        self.tokens += FRAMING_TOKENS;
        self.bytes += text.len() as u64;
    }

    fn add_json(&mut self, value: &Value) {
        serde_json::to_writer(self, value).expect("counting bytes cannot fail");
    }
}

impl Request<'_> {
    /// A guess at what `reply` used, for a coding program that reported nothing.
    pub fn guess_usage(self, reply: &Reply) -> Usage {
        Size::of(self, &reply.model).guess_usage(reply)
    }
}

impl io::Write for Size {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.bytes += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
