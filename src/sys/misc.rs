// SPDX-License-Identifier: GPL-2.0

//! A misc device with `poll`, which the `kernel` crate's lacks.

use super::{bell::Poll, c};
use kernel::{error::to_result, fs::File, mm::virt::VmaNew, prelude::*, types::Opaque};

/// The operations of one open file. Dropping it is its release.
pub(crate) trait Operations: Send + Sync + Sized {
    /// What all files of the device share.
    type Shared: Send + Sync;

    fn open(shared: &Self::Shared) -> Result<Pin<KBox<Self>>>;
    fn read(&self, to: UserPtr, length: usize, may_block: bool) -> Result<usize>;
    fn ioctl(&self, request: u32, argument: usize) -> Result;
    fn mmap(&self, vma: &VmaNew) -> Result;
    fn poll(&self, poll: &Poll<'_>) -> u32;
}

#[repr(C)]
struct Parts<T: Operations> {
    // First, so that a pointer to it is a pointer to the whole.
    device: Opaque<c::miscdevice>,
    operations: c::file_operations,
    shared: T::Shared,
}

/// The device, until this is dropped.
///
/// The operations' table is freed with it, so it must live until the module exits.
pub(crate) struct Registration<T: Operations>(KBox<Parts<T>>);

// SAFETY: Any thread may deregister the device, and `Shared` is `Send`.
unsafe impl<T: Operations> Send for Registration<T> {}
// SAFETY: A shared reference offers nothing.
unsafe impl<T: Operations> Sync for Registration<T> {}

impl<T: Operations> Registration<T> {
    /// Registers `/dev/NAME`, for root alone.
    pub(crate) fn new(
        module: &'static ThisModule,
        name: &'static CStr,
        shared: T::Shared,
    ) -> Result<Self> {
        let operations = c::file_operations {
            owner: module.as_ptr(),
            open: Some(open::<T>),
            release: Some(release::<T>),
            read: Some(read::<T>),
            unlocked_ioctl: Some(ioctl::<T>),
            // The structures have one layout for both, so only the pointer needs widening.
            #[cfg(CONFIG_COMPAT)]
            compat_ioctl: c::compat_ptr_ioctl,
            mmap: Some(mmap::<T>),
            poll: Some(poll::<T>),
            ..pin_init::zeroed()
        };
        let device = Opaque::zeroed();
        let parts = Parts::<T> {
            device,
            operations,
            shared,
        };
        let parts = KBox::new(parts, GFP_KERNEL)?;
        let device = parts.device.get();
        // SAFETY: Nobody else sees the device yet. It and the table stay in their box until `drop`
        // has deregistered them.
        to_result(unsafe {
            (*device).minor = c::MISC_DYNAMIC_MINOR as c_int;
            (*device).name = name.as_char_ptr();
            (*device).fops = &parts.operations;
            (*device).mode = 0o600;
            c::misc_register(device)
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
unsafe fn opened<'a, T>(file: *mut c::file) -> &'a T {
    // SAFETY: `open` left a `T` there, which only `release` frees.
    unsafe { &*(*file).private_data.cast() }
}

/// # Safety
///
/// This and the functions below are for the VFS to call, on a file of a `Registration<T>`.
unsafe extern "C" fn open<T: Operations>(inode: *mut c::inode, file: *mut c::file) -> c_int {
    // SAFETY: `misc_open` left our device there, and holds the lock that deregistering takes.
    let parts = unsafe { &*(*file).private_data.cast::<Parts<T>>() };
    errno(T::open(&parts.shared).map(|opened| {
        // SAFETY: The file is still ours alone. The value is never moved out of its box.
        unsafe {
            (*file).private_data = KBox::into_raw(Pin::into_inner_unchecked(opened)).cast();
            c::stream_open(inode, file);
        }
    }))
}

/// # Safety
///
/// See [`open`].
unsafe extern "C" fn release<T: Operations>(_: *mut c::inode, file: *mut c::file) -> c_int {
    // SAFETY: This is the box that `open` leaked, and the file's last use.
    drop(unsafe { KBox::<T>::from_raw((*file).private_data.cast()) });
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
    // SAFETY: The VFS holds the file for this call, and a stream has no position to lock.
    let (this, flags) = unsafe { (opened::<T>(file), File::from_raw_file(file).flags()) };
    let may_block = flags & c::O_NONBLOCK == 0;
    match this.read(UserPtr::from_ptr(to.cast()), length, may_block) {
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
    errno(unsafe { opened::<T>(file) }.ioctl(request, argument)) as c_long
}

/// # Safety
///
/// See [`open`].
unsafe extern "C" fn mmap<T: Operations>(file: *mut c::file, vma: *mut c::vm_area_struct) -> c_int {
    // SAFETY: The VFS holds the file for this call, and is setting up the area.
    let (this, vma) = unsafe { (opened::<T>(file), VmaNew::from_raw(vma)) };
    errno(this.mmap(vma))
}

/// # Safety
///
/// See [`open`].
unsafe extern "C" fn poll<T: Operations>(
    file: *mut c::file,
    table: *mut c::poll_table_struct,
) -> c::__poll_t {
    // SAFETY: The VFS holds the file for this call, and a stream has no position to lock.
    let (this, file) = unsafe { (opened::<T>(file), File::from_raw_file(file)) };
    this.poll(&Poll { file, table })
}
