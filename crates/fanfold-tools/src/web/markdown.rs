//! What a page says, as Markdown.

use std::io;

use fanfold_core::excerpt;
use htmd::{
    Element, HtmlToMarkdown,
    element_handler::{HandlerResult, Handlers},
    node::Node,
    options::{NestingDepthLimit, Options},
};
use reqwest::Url;

/// The conversion recurses. Browsers stop nesting at about half of this.
const MAX_DEPTH: usize = 1_000;
const TITLE_CHARACTERS: usize = 200;
const NEVER_TEXT: [&str; 10] =
    ["head", "script", "style", "noscript", "template", "svg", "iframe", "canvas", "select", "dialog"];
/// What surrounds a page's content, unless it is inside that content.
const CHROME_TAGS: [&str; 4] = ["nav", "header", "footer", "aside"];
const CHROME_ROLES: [&str; 5] = ["navigation", "banner", "contentinfo", "search", "dialog"];

pub(super) fn markdown(html: &str, url: Url) -> io::Result<String> {
    let tree = HtmlToMarkdown::new().html_to_tree(html)?;
    let head = tree.root().find(|node| node.tag_name() == Some("head"));
    let in_head = |tag: &str| head.as_ref()?.find(|node| node.tag_name() == Some(tag));
    let base = in_head("base").and_then(|base| url.join(&base.attr("href")?).ok()).unwrap_or(url);
    let title = in_head("title").and_then(|title| Some(excerpt(&title.first_child()?.text()?, TITLE_CHARACTERS)));

    let options = Options {
        nesting_depth_limit: NestingDepthLimit::Error(MAX_DEPTH),
        bare_pre_as_code_block: true,
        // Spaces that only line things up cost tokens.
        pad_table_cells: false,
        ul_bullet_spacing: 1,
        ol_number_spacing: 1,
        ..Options::default()
    };
    let converter = HtmlToMarkdown::builder()
        .options(options)
        .skip_tags(NEVER_TEXT.into())
        .add_handler([&CHROME_TAGS[..], &["div", "ul", "form"]].concat(), unless_chrome)
        .add_handler(vec!["a"], move |handlers: &dyn Handlers, element: &Element| link(handlers, element, &base))
        .add_handler(vec!["img"], |_: &dyn Handlers, image: &Element| Some((*image.node.attr("alt")?).into()))
        .build();
    let text = converter.convert(&tree)?;
    Ok(match title {
        Some(title) if !title.is_empty() && !text.trim().is_empty() => format!("Title: {title}\n\n{text}"),
        _ => text,
    })
}

fn unless_chrome(handlers: &dyn Handlers, element: &Element) -> Option<HandlerResult> {
    let node = element.node;
    let is_content = |node: &Node<'_>| {
        matches!(node.tag_name(), Some("main" | "article" | "section"))
            || node.attr("role").is_some_and(|role| &*role == "main")
    };
    let is_chrome = (CHROME_TAGS.contains(&element.tag) || node.attr("role").is_some_and(|it| CHROME_ROLES.contains(&&*it)))
        && !std::iter::successors(node.parent(), Node::parent).any(|ancestor| is_content(&ancestor))
        // A tag that was never closed holds the rest of the page.
        && node.find(|inner| matches!(inner.tag_name(), Some("main" | "h1"))).is_none();
    if is_chrome { None } else { handlers.fallback(element) }
}

/// A link that an agent could not follow, or that stays on the page, is only its text.
fn link(handlers: &dyn Handlers, element: &Element, base: &Url) -> Option<HandlerResult> {
    let text = handlers.walk_children_content(element.node, element.context);
    let target = element.node.attr("href").filter(|href| !href.starts_with('#')).and_then(|href| base.join(&href).ok());
    let Some(target) = target.filter(|url| matches!(url.scheme(), "http" | "https" | "mailto")) else {
        return Some(text.into());
    };
    let words = text.trim();
    if words.is_empty() || element.context.literal {
        return Some(text.into());
    }
    let (before, after) = (&text[..text.len() - text.trim_start().len()], &text[text.trim_end().len()..]);
    Some(format!("{before}[{words}]({target}){after}").into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn convert(html: &str) -> String {
        markdown(html, "https://site.example/docs/page".parse().unwrap()).unwrap()
    }

    #[test]
    fn content_stays_and_the_rest_goes() {
        let page = "<title> A\n page </title><style>p{}</style><header>Log in</header><div role=navigation>Menu</div>
            <main><header><h1>Ownership</h1></header><script>track()</script><p>One <b>owner</b> <img alt=diagram src=a></p>
            <aside>A note</aside><pre>let a  = 1;</pre><ul><li>x</ul></main><footer>Legal</footer>";
        let expected =
            "Title: A page\n\n# Ownership\n\nOne **owner** diagram\n\nA note\n\n```\nlet a  = 1;\n```\n\n* x";
        assert_eq!(convert(page), expected);
        assert_eq!(convert("<nav>Menu<main>Text</main>"), "Menu\n\nText");
    }

    #[test]
    fn links_are_whole_urls() {
        let links = "<a href=next>one </a><a href='//other.example/?a=1&amp;b'>two</a> <a href=#top>three</a>";
        assert_eq!(convert(links), "[one](https://site.example/docs/next) [two](https://other.example/?a=1&b) three");
        assert_eq!(convert("<base href=/v2/><a href=next>one</a>"), "[one](https://site.example/v2/next)");
        assert_eq!(convert("<a href='javascript:go()'>Go</a>"), "Go");
    }
}
