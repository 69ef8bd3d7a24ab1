//! A place in a list, and the part of the list that is on the screen.

use std::ops::Range;

use ratatui::crossterm::event::KeyCode;

/// How far a key moves, in rows.
pub fn stride(key: KeyCode, page: usize) -> Option<isize> {
    let page = page.saturating_sub(1).max(1) as isize;
    Some(match key {
        KeyCode::Up | KeyCode::Char('k') => -1,
        KeyCode::Down | KeyCode::Char('j') => 1,
        KeyCode::PageUp => -page,
        KeyCode::PageDown | KeyCode::Char(' ') => page,
        KeyCode::Home | KeyCode::Char('g') => isize::MIN,
        KeyCode::End | KeyCode::Char('G') => isize::MAX,
        _ => return None,
    })
}

#[derive(Default)]
pub struct Cursor {
    pub at: usize,
    top: usize,
    page: usize,
}

impl Cursor {
    /// Returns whether the key was one that moves.
    pub fn press(&mut self, key: KeyCode, len: usize) -> bool {
        let Some(stride) = stride(key, self.page) else { return false };
        self.at = self.at.saturating_add_signed(stride).min(len.saturating_sub(1));
        true
    }

    /// The rows to draw, scrolled no more than it takes to hold the cursor.
    pub fn window(&mut self, len: usize, height: usize) -> Range<usize> {
        self.page = height;
        self.at = self.at.min(len.saturating_sub(1));
        self.top = self.top.max((self.at + 1).saturating_sub(height)).min(self.at).min(len.saturating_sub(height));
        self.top..len.min(self.top + height)
    }
}
