//! Counts a script's memory. QuickJS's own limit throws what a script can catch, and sometimes a bare `null`.

use std::{cell::Cell, ptr, rc::Rc};

use rquickjs::allocator::{Allocator, RustAllocator};

/// Allowed past the limit once it is hit, so that the error can be given a stack and the script can unwind.
const HEADROOM: usize = 16 << 20;

pub struct Heap {
    used: usize,
    limit: usize,
    exhausted: Rc<Cell<bool>>,
}

impl Heap {
    pub fn new(limit: usize, exhausted: Rc<Cell<bool>>) -> Self {
        Self { used: 0, limit, exhausted }
    }

    /// Runs `allocate` if `size` bytes fit in the place of `freed`.
    fn grant(&mut self, freed: usize, size: usize, allocate: impl FnOnce() -> *mut u8) -> *mut u8 {
        let limit = self.limit.saturating_add(if self.exhausted.get() { HEADROOM } else { 0 });
        let block = if (self.used - freed).saturating_add(size) > limit { ptr::null_mut() } else { allocate() };
        if !block.is_null() {
            // SAFETY: `RustAllocator` has just made the block.
            self.used = self.used - freed + unsafe { RustAllocator::usable_size(block) };
        } else if size > 0 {
            self.exhausted.set(true);
        }
        block
    }
}

// SAFETY: every block is `RustAllocator`'s, and a refusal is a null pointer.
unsafe impl Allocator for Heap {
    fn alloc(&mut self, size: usize) -> *mut u8 {
        self.grant(0, size, || RustAllocator.alloc(size))
    }

    fn calloc(&mut self, count: usize, size: usize) -> *mut u8 {
        self.grant(0, count.saturating_mul(size), || RustAllocator.calloc(count, size))
    }

    unsafe fn dealloc(&mut self, block: *mut u8) {
        // SAFETY: the caller vouches that the block came from here.
        unsafe {
            self.used -= RustAllocator::usable_size(block);
            RustAllocator.dealloc(block);
        }
    }

    unsafe fn realloc(&mut self, block: *mut u8, size: usize) -> *mut u8 {
        // SAFETY: the caller vouches that the block came from here.
        unsafe { self.grant(RustAllocator::usable_size(block), size, || RustAllocator.realloc(block, size)) }
    }

    unsafe fn usable_size(block: *mut u8) -> usize {
        // SAFETY: the caller vouches that the block came from here.
        unsafe { RustAllocator::usable_size(block) }
    }
}
