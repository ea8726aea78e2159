// SPDX-License-Identifier: GPL-2.0

//! A misc device with `poll`, which the `kernel` crate's lacks.

use super::{bell::Bell, c, field::Field};
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
use kernel::{error::to_result, mm::virt::VmaNew, prelude::*, sync::Arc, types::Opaque};

const DATA: Field<c::file, *mut c_void> = Field::new(c::PMI_FILE_DATA);
const FLAGS: Field<c::file, u32> = Field::new(c::PMI_FILE_FLAGS);

/// The shim has one table of operations, which a file may use after its `Registration` has gone.
static IS_TAKEN: AtomicBool = AtomicBool::new(false);

/// What `poll` reports.
pub(crate) enum Readiness {
    Empty,
    Readable,
    /// Readable, and no more will come.
    Ended,
}

/// The operations of one open file. Dropping it is its release.
pub(crate) trait Operations: Send + Sync + Sized {
    /// What all files of the device share.
    type Shared: Send + Sync;

    /// Ringing `bell` wakes whoever polls the new file.
    fn open(shared: &Self::Shared, bell: Arc<Bell>) -> Result<Pin<KBox<Self>>>;
    fn read(&self, to: UserPtr, length: usize, may_block: bool) -> Result<usize>;
    fn ioctl(&self, request: u32, argument: usize) -> Result;
    fn mmap(&self, vma: &VmaNew) -> Result;
    fn poll(&self) -> Readiness;
}

/// A file's private data. It holds the bell, so that no poller can outlive that.
struct Opened<T> {
    operations: Pin<KBox<T>>,
    bell: Arc<Bell>,
}

impl<T: Operations> Opened<T> {
    fn new(shared: &T::Shared) -> Result<KBox<Self>> {
        let bell = Bell::new()?;
        let operations = T::open(shared, bell.clone())?;
        Ok(KBox::new(Self { operations, bell }, GFP_KERNEL)?)
    }
}

#[repr(C)]
struct Parts<T: Operations> {
    // First, so that a pointer to it is a pointer to the whole.
    device: Opaque<c::miscdevice>,
    shared: T::Shared,
}

/// The device, until this is dropped.
pub(crate) struct Registration<T: Operations>(KBox<Parts<T>>);

// SAFETY: Any thread may deregister the device, and `Shared` is `Send`.
unsafe impl<T: Operations> Send for Registration<T> {}
// SAFETY: A shared reference offers nothing.
unsafe impl<T: Operations> Sync for Registration<T> {}

impl<T: Operations> Registration<T> {
    /// Registers `/dev/NAME`, for root alone. A module can do so once.
    pub(crate) fn new(
        module: &'static ThisModule,
        name: &'static CStr,
        shared: T::Shared,
    ) -> Result<Self> {
        if IS_TAKEN.swap(true, Relaxed) {
            return Err(EBUSY);
        }
        let operations = c::pmi_operations {
            open: Some(open::<T>),
            release: Some(release::<T>),
            read: Some(read::<T>),
            ioctl: Some(ioctl::<T>),
            mmap: Some(mmap::<T>),
            poll: Some(poll::<T>),
        };
        let device = Opaque::zeroed();
        let parts = KBox::new(Parts::<T> { device, shared }, GFP_KERNEL)?;
        let device = parts.device.get();
        // SAFETY: We have set `IS_TAKEN`, and nobody else sees the device yet. It stays in its box
        // until `drop` has deregistered it.
        to_result(unsafe {
            c::pmi_misc_register(device, module.as_ptr(), name.as_char_ptr(), &operations)
        })?;
        Ok(Self(parts))
    }
}

impl<T: Operations> Drop for Registration<T> {
    fn drop(&mut self) {
        // SAFETY: `new` registered it.
        unsafe { c::misc_deregister(self.0.device.get()) }
    }
}

fn errno(result: Result) -> c_int {
    result.map_or_else(Error::to_errno, |()| 0)
}

/// # Safety
///
/// `file` must have been opened by `open::<T>`, and stay open for `'a`.
unsafe fn opened<'a, T>(file: *mut c::file) -> &'a Opened<T> {
    // SAFETY: `open` left an `Opened<T>` there, which only `release` frees.
    unsafe { &*DATA.get(file).cast() }
}

/// # Safety
///
/// This and the functions below are for the VFS to call, on a file of a `Registration<T>`.
unsafe extern "C" fn open<T: Operations>(inode: *mut c::inode, file: *mut c::file) -> c_int {
    // SAFETY: `misc_open` left our device there, and holds the lock that deregistering takes.
    let parts = unsafe { &*DATA.get(file).cast::<Parts<T>>() };
    errno(Opened::<T>::new(&parts.shared).map(|opened| {
        // SAFETY: The file is still ours alone.
        unsafe {
            DATA.set(file, KBox::into_raw(opened).cast());
            c::stream_open(inode, file);
        }
    }))
}

/// # Safety
///
/// See [`open`].
unsafe extern "C" fn release<T: Operations>(_: *mut c::inode, file: *mut c::file) -> c_int {
    // SAFETY: This is the box that `open` leaked, and the file's last use.
    drop(unsafe { KBox::<Opened<T>>::from_raw(DATA.get(file).cast()) });
    0
}

/// # Safety
///
/// See [`open`].
unsafe extern "C" fn read<T: Operations>(
    file: *mut c::file,
    to: *mut c_char,
    length: usize,
    _: *mut c::loff_t,
) -> isize {
    // SAFETY: The VFS holds the file for this call.
    let (this, flags) = unsafe { (opened::<T>(file), FLAGS.get_once(file)) };
    let may_block = flags & c::PMI_O_NONBLOCK == 0;
    match this
        .operations
        .read(UserPtr::from_ptr(to.cast()), length, may_block)
    {
        Ok(count) => count as isize,
        Err(error) => error.to_errno() as isize,
    }
}

/// # Safety
///
/// See [`open`].
unsafe extern "C" fn ioctl<T: Operations>(
    file: *mut c::file,
    request: c_uint,
    argument: c_ulong,
) -> c_long {
    // SAFETY: The VFS holds the file for this call.
    let this = unsafe { opened::<T>(file) };
    errno(this.operations.ioctl(request, argument)) as c_long
}

/// # Safety
///
/// See [`open`].
unsafe extern "C" fn mmap<T: Operations>(file: *mut c::file, vma: *mut c::vm_area_struct) -> c_int {
    // SAFETY: The VFS holds the file for this call, and is setting up the area.
    let (this, vma) = unsafe { (opened::<T>(file), VmaNew::from_raw(vma)) };
    errno(this.operations.mmap(vma))
}

/// # Safety
///
/// See [`open`].
unsafe extern "C" fn poll<T: Operations>(
    file: *mut c::file,
    table: *mut c::poll_table_struct,
) -> c::__poll_t {
    // SAFETY: The VFS holds the file for this call, and the file holds the bell until its release.
    let this = unsafe {
        let this = opened::<T>(file);
        this.bell.watch(file, table);
        this
    };
    match this.operations.poll() {
        Readiness::Empty => 0,
        Readiness::Readable => c::PMI_POLL_READABLE,
        Readiness::Ended => c::PMI_POLL_READABLE | c::PMI_POLL_ENDED,
    }
}
