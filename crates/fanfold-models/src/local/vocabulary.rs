//! Between a conversation and a model's tokens.

use llguidance::toktrie::{TokRxInfo, TokTrie, TokenizerEnv};
use minijinja::{Environment, context, syntax::SyntaxConfig, value::Serde};
use tokenizers::{DecodeOptions, EncodeOptions, Override, Tokenizer};

use super::{
    chat::{Message, Role},
    description::Description,
    setback::Setback,
};

const TEMPLATE: &str = "chat";

pub struct Vocabulary {
    tokenizer: Tokenizer,
    trie: TokTrie,
    templates: Environment<'static>,
    /// The spellings of the tokens that frame a conversation, such as `<|im_end|>`.
    markers: Vec<String>,
}

impl Vocabulary {
    pub fn new(description: &Description) -> Result<Self, Setback> {
        let tokenizer = tokenizers::from_str(&description.tokenizer).map_err(Setback::unusable("tokenizer"))?;
        let json = serde_json::from_str(&description.tokenizer).map_err(Setback::unusable("tokenizer"))?;
        let spellings = llguidance::token_bytes_from_tokenizer_json(&json).map_err(Setback::unusable("tokenizer"))?;
        let end = tokenizer.token_to_id(&description.eos_token);
        let end = end.ok_or_else(|| Setback::Unsupported("it has no token that ends a reply".into()))?;
        let added = json["added_tokens"].as_array().into_iter().flatten().filter(|token| token["special"] == true);

        let vocabulary = Self {
            trie: TokTrie::from(&TokRxInfo::new(spellings.len() as u32, end), &spellings),
            markers: added.filter_map(|token| token["content"].as_str().map(str::to_owned)).collect(),
            templates: templates(description).map_err(Setback::unusable("chat template"))?,
            tokenizer,
        };
        let trial = [Role::System, Role::User].map(|role| Message { role, content: "Hello".into() });
        vocabulary.prompt(&trial).map_err(Setback::unusable("chat template"))?;
        Ok(vocabulary)
    }

    pub fn prompt(&self, messages: &[Message]) -> tokenizers::Result<Vec<u32>> {
        let messages: Vec<_> =
            messages.iter().map(|message| Message { content: self.defuse(&message.content), ..*message }).collect();
        let text = self.templates.get_template(TEMPLATE)?.render(context! { messages => Serde(&messages) })?;
        self.encode(&text)
    }

    pub fn text(&self, tokens: &[u32]) -> tokenizers::Result<String> {
        self.tokenizer.decode(tokens, &DecodeOptions::default())
    }

    fn encode(&self, text: &str) -> tokenizers::Result<Vec<u32>> {
        // Either would silently change a prompt.
        let options = EncodeOptions::no_specials().with_padding(Override::Off).with_truncation(Override::Off);
        Ok(self.tokenizer.encode(text, &options).wait()?.iter().flat_map(|encoding| encoding.ids()).copied().collect())
    }

    /// Puts a zero-width space inside each marker, so that text cannot end its own turn or pose as another's.
    fn defuse(&self, text: &str) -> String {
        self.markers.iter().filter(|marker| text.contains(*marker)).fold(text.to_owned(), |text, marker| {
            let (first, rest) = marker.split_at(marker.ceil_char_boundary(1));
            text.replace(marker, &format!("{first}\u{200b}{rest}"))
        })
    }
}

impl TokenizerEnv for Vocabulary {
    fn tok_trie(&self) -> &TokTrie {
        &self.trie
    }

    fn tokenize_bytes(&self, bytes: &[u8]) -> Vec<u32> {
        self.trie.tokenize_with_greedy_fallback(bytes, |text| {
            // Some tokenizers add a leading space, and a grammar needs these very bytes.
            let exact = self.encode(text).ok().filter(|tokens| self.trie.decode_raw(tokens) == text.as_bytes());
            exact.unwrap_or_else(|| self.trie.greedy_tokenize(text.as_bytes()))
        })
    }
}

/// Set up as the `transformers` library does it, since templates are written for that.
fn templates(description: &Description) -> Result<Environment<'static>, minijinja::Error> {
    let mut templates = Environment::new();
    templates.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
    templates.add_global("bos_token", description.bos_token.clone());
    templates.add_global("eos_token", description.eos_token.clone());
    templates.add_global("add_generation_prompt", true);
    templates.add_template_owned(TEMPLATE, description.chat_template.clone())?;
    Ok(templates)
}
