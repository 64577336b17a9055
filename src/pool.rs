//! Memory for large temporaries, and for the results of front ends, which is kept for a moment after it is freed.
//!
//! The system must clear every page of new memory, and that takes longer than most formulas do. A program that makes
//! one result after another can use the same pages again. The pool is bounded in size and in time, so a program that
//! has stopped making results gets all of its memory back.

use std::alloc::{Layout, alloc, dealloc};
use std::collections::VecDeque;
use std::ptr::NonNull;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// Below this many bytes, the C library's allocator uses memory again by itself.
const LEAST_KEPT: usize = 128 << 10;
/// The size from which a block asks for huge pages, as NumPy's arrays do.
pub const LARGE: usize = 4 << 20;
/// The most bytes that wait in the pool.
const CAPACITY: usize = 256 << 20;
/// How long a block waits before it goes back to the system.
const LIFETIME: Duration = Duration::from_secs(1);
/// What Arrow recommends.
const ALIGNMENT: usize = 64;
/// The processor takes a load to depend on an earlier store whose address is the same modulo this.
pub(crate) const PAGE: usize = 4096;
/// Where in a page large blocks begin, by turns. Other libraries' arrays begin near its start. An output that lies up to
/// 600 bytes further on than an input makes each load wait for a store: `sin` takes 1.3 times as long, and `cumsum` 3.
const PLACES: [usize; 3] = [1088, 2112, 3136];

/// Nothing waits for this lock: a thread that finds it taken does without the pool. So it is harmless for a forked
/// child to inherit it locked.
static POOL: Mutex<Pool> = Mutex::new(Pool::EMPTY);

struct Pool {
    /// The oldest is first.
    idle: VecDeque<Idle>,
    /// The sum of their sizes.
    bytes: usize,
    /// Whether a thread is running [`sweep`].
    is_swept: bool,
}

struct Idle {
    allocation: Allocation,
    size: usize,
    freed: Instant,
}

impl Pool {
    const EMPTY: Pool = Pool { idle: VecDeque::new(), bytes: 0, is_swept: false };

    fn remove(&mut self, at: usize) -> Option<Allocation> {
        let Idle { allocation, size, .. } = self.idle.remove(at)?;
        self.bytes -= size;
        Some(allocation)
    }
}

/// Memory from the system's allocator, by the address just after its [`Header`].
struct Allocation(NonNull<u8>);

#[derive(Clone, Copy)]
struct Header {
    size: usize,
    /// How many bytes of the allocation come before the block.
    lead: usize,
}

// SAFETY: it owns its memory, which any thread may free.
unsafe impl Send for Allocation {}

impl Allocation {
    fn layout(bytes: usize) -> Option<Layout> {
        let most_lead = if bytes >= LEAST_KEPT { PAGE } else { ALIGNMENT };
        Layout::from_size_align(bytes.checked_add(most_lead)?, ALIGNMENT).ok()
    }

    fn new(bytes: usize) -> Option<Allocation> {
        static TURN: AtomicUsize = AtomicUsize::new(0);
        // SAFETY: the layout is not empty.
        let start = NonNull::new(unsafe { alloc(Allocation::layout(bytes)?) })?;
        let mut lead = ALIGNMENT;
        if bytes >= LEAST_KEPT {
            let place = PLACES[TURN.fetch_add(1, Relaxed) % PLACES.len()];
            lead += place.wrapping_sub(start.addr().get() + ALIGNMENT) % PAGE;
        }
        // SAFETY: the layout has room for the lead. That is a multiple of the alignment, so it has room for the header.
        let first = unsafe {
            let first = start.add(lead);
            first.cast::<Header>().sub(1).write(Header { size: bytes, lead });
            first
        };
        #[cfg(target_os = "linux")]
        if bytes >= LARGE {
            // Huge pages need far fewer faults.
            let to_page = first.align_offset(PAGE);
            // SAFETY: the range lies within the allocation, and the advice changes no contents.
            unsafe { libc::madvise(first.add(to_page).as_ptr().cast(), bytes - to_page, libc::MADV_HUGEPAGE) };
        }
        Some(Allocation(first))
    }

    fn header(&self) -> Header {
        // SAFETY: `new` wrote it there.
        unsafe { self.0.cast::<Header>().sub(1).read() }
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        let Header { size, lead } = self.header();
        let layout = Allocation::layout(size).expect("it was allocated with this layout");
        // SAFETY: these are the address and the layout of the allocation.
        unsafe { dealloc(self.0.sub(lead).as_ptr(), layout) }
    }
}

/// Memory whose contents are unspecified. Any thread may drop it.
#[derive(Debug)]
pub struct Block(NonNull<u8>);

// SAFETY: it owns its memory, and gives out only the address.
unsafe impl Send for Block {}
// SAFETY: likewise.
unsafe impl Sync for Block {}

impl Block {
    /// A block of at least this size, unless memory has run out.
    pub fn new(bytes: usize) -> Option<Block> {
        let allocation = take(bytes).or_else(|| Allocation::new(bytes)).or_else(|| {
            empty();
            Allocation::new(bytes)
        })?;
        Some(Block(std::mem::ManuallyDrop::new(allocation).0))
    }

    /// The same, full of zeros.
    pub fn zeroed(bytes: usize) -> Option<Block> {
        // SAFETY: the block has so many bytes.
        Block::new(bytes).inspect(|block| unsafe { block.0.write_bytes(0, bytes) })
    }

    /// The address of its first byte, which starts a cache line.
    pub fn first(&self) -> *mut u8 {
        self.0.as_ptr()
    }

    /// The block whose [`first`](Self::first) byte is here.
    ///
    /// # Safety
    ///
    /// That block must have been forgotten, and may be taken back only once.
    pub unsafe fn from_first(first: NonNull<u8>) -> Block {
        Block(first)
    }

    /// Its bytes, which may be more than were asked for.
    pub fn size(&self) -> usize {
        std::mem::ManuallyDrop::new(Allocation(self.0)).header().size
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        keep(Allocation(self.0));
    }
}

/// The latest idle block that holds so many bytes and wastes at most an eighth as many.
fn take(bytes: usize) -> Option<Allocation> {
    let mut pool = (LEAST_KEPT..=CAPACITY).contains(&bytes).then(|| POOL.try_lock().ok())??;
    let at = pool.idle.iter().rposition(|idle| (bytes..=bytes + bytes / 8).contains(&idle.size))?;
    pool.remove(at)
}

/// Adds a block to the pool, in place of the oldest if it is full, or else frees it.
fn keep(allocation: Allocation) {
    let size = allocation.header().size;
    if !(LEAST_KEPT..=CAPACITY).contains(&size) {
        return;
    }
    let Ok(mut pool) = POOL.try_lock() else { return };
    if !pool.is_swept {
        pool.is_swept = std::thread::Builder::new().name("pointfuse-sweep".into()).spawn(sweep).is_ok();
    }
    if pool.is_swept {
        pool.idle.push_back(Idle { allocation, size, freed: Instant::now() });
        pool.bytes += size;
    }
    while pool.bytes > CAPACITY {
        pool.remove(0);
    }
}

/// Frees blocks as their time runs out, until there are none.
fn sweep() {
    loop {
        std::thread::sleep(LIFETIME / 2);
        let Ok(mut pool) = POOL.try_lock() else { continue };
        while pool.idle.front().is_some_and(|oldest| oldest.freed.elapsed() >= LIFETIME / 2) {
            pool.remove(0);
        }
        if pool.idle.is_empty() {
            pool.is_swept = false;
            return;
        }
    }
}

/// Frees every idle block. The next one to come starts another sweep, as a forked child needs.
pub fn empty() {
    if let Ok(mut pool) = POOL.try_lock() {
        *pool = Pool::EMPTY;
    }
}
