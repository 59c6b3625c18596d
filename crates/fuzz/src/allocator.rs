//! Ends the process when a parser believes a length that its input only claims. libFuzzer's `-malloc_limit_mb` would
//! do that, but works only through a sanitizer.

use std::alloc::{GlobalAlloc, Layout, System, handle_alloc_error};

/// Inputs have a few kilobytes.
const LARGEST_ALLOCATION: usize = 256 << 20;

struct Limited;

#[global_allocator]
static ALLOCATOR: Limited = Limited;

// SAFETY: every call is passed on as it came.
unsafe impl GlobalAlloc for Limited {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if layout.size() > LARGEST_ALLOCATION {
            handle_alloc_error(layout);
        }
        // SAFETY: as for the caller.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: as for the caller.
        unsafe { System.dealloc(pointer, layout) }
    }
}
