//! MIT's GSSAPI library, loaded when first needed, behind safe types.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::{null, null_mut};
use std::sync::LazyLock;

use crate::Failure;

const FILE: &str = "libgssapi_krb5.so.2";
/// 1.2.840.113554.1.2.2
const KERBEROS: &[u8] = b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x02";
/// 1.2.840.113554.1.2.2.1
const PRINCIPAL_NAME: &[u8] = b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x02\x01";
const ERROR_BITS: u32 = 0xffff_0000;
const CONTINUE_NEEDED: u32 = 1;
const MUTUAL_FLAG: u32 = 2;
const INTEGRITY_FLAG: u32 = 32;
const ANONYMOUS_FLAG: u32 = 64;

type Handle = *mut c_void;
type Unused = *mut c_void;
type Release = unsafe extern "C" fn(*mut u32, *mut Handle) -> u32;

#[repr(C)]
struct Buffer {
    length: usize,
    bytes: *const u8,
}

#[repr(C)]
struct Oid {
    length: u32,
    bytes: *const u8,
}

/// The shape of both `gss_OID_set_desc`, with a `usize`, and `gss_key_value_set_desc`, with a `u32`.
#[repr(C)]
struct List<Count, Item> {
    count: Count,
    items: *const Item,
}

/// Declares the table of functions, each with its C signature from `gssapi.h` or `krb5.h`.
macro_rules! functions {
    ($($name:ident($($argument:ty),*) -> $result:ty;)*) => {
        struct Functions {
            $($name: unsafe extern "C" fn($($argument),*) -> $result,)*
            _library: libloading::Library,
        }

        fn load() -> Result<Functions, libloading::Error> {
            // SAFETY: the library's initialisers have no preconditions, the signatures are those
            // of its headers, and it stays loaded for as long as the pointers exist.
            unsafe {
                let library = libloading::Library::new(FILE)?;
                Ok(Functions { $($name: *library.get(stringify!($name))?,)* _library: library })
            }
        }
    };
}

functions! {
    gss_import_name(*mut u32, *const Buffer, *const Oid, *mut Handle) -> u32;
    gss_display_name(*mut u32, Handle, *mut Buffer, Unused) -> u32;
    gss_acquire_cred_from(
        *mut u32, Handle, u32, *const List<usize, Oid>, c_int, *const List<u32, [*const c_char; 2]>,
        *mut Handle, Unused, Unused
    ) -> u32;
    gss_accept_sec_context(
        *mut u32, *mut Handle, Handle, *const Buffer, Unused, *mut Handle, Unused, *mut Buffer,
        *mut u32, Unused, Unused
    ) -> u32;
    gss_init_sec_context(
        *mut u32, Handle, *mut Handle, Handle, *const Oid, u32, u32, Unused, *const Buffer, Unused,
        *mut Buffer, Unused, Unused
    ) -> u32;
    gss_wrap(*mut u32, Handle, c_int, u32, *const Buffer, Unused, *mut Buffer) -> u32;
    gss_unwrap(*mut u32, Handle, *const Buffer, *mut Buffer, Unused, Unused) -> u32;
    gss_display_status(*mut u32, u32, c_int, *const Oid, *mut u32, *mut Buffer) -> u32;
    gss_release_buffer(*mut u32, *mut Buffer) -> u32;
    gss_release_name(*mut u32, *mut Handle) -> u32;
    gss_release_cred(*mut u32, *mut Handle) -> u32;
    gss_delete_sec_context(*mut u32, *mut Handle, Unused) -> u32;
    krb5_init_context(*mut Handle) -> i32;
    krb5_get_default_realm(Handle, *mut *mut c_char) -> i32;
    krb5_free_default_realm(Handle, *mut c_char) -> ();
    krb5_free_context(Handle) -> ();
}

fn functions() -> Result<&'static Functions, Failure> {
    static LOADED: LazyLock<Result<Functions, libloading::Error>> = LazyLock::new(load);
    LOADED.as_ref().map_err(|error| {
        Failure::new(format!(
            "Kerberos needs MIT's {FILE} (package libgssapi-krb5-2 or krb5-libs): {error}"
        ))
    })
}

impl Buffer {
    const EMPTY: Buffer = Buffer {
        length: 0,
        bytes: null(),
    };

    fn of(bytes: &[u8]) -> Buffer {
        Buffer {
            length: bytes.len(),
            bytes: bytes.as_ptr(),
        }
    }
}

impl Oid {
    fn of(bytes: &'static [u8]) -> Oid {
        Oid {
            length: bytes.len() as u32,
            bytes: bytes.as_ptr(),
        }
    }
}

impl Functions {
    /// Makes a call that has a minor status and may fill a buffer. Returns the major status and
    /// the buffer's bytes.
    fn call(
        &self,
        call: impl FnOnce(*mut u32, *mut Buffer) -> u32,
    ) -> Result<(u32, Vec<u8>), Failure> {
        let (mut minor, mut output) = (0, Buffer::EMPTY);
        let major = call(&mut minor, &mut output);
        let output = self.take(output);
        if major & ERROR_BITS == 0 {
            return Ok((major, output));
        }
        let (code, kind) = if minor == 0 { (major, 1) } else { (minor, 2) };
        let mut text = Buffer::EMPTY;
        // SAFETY: every pointer is to a live local, and a null mechanism means the default.
        unsafe { (self.gss_display_status)(&mut 0, code, kind, null(), &mut 0, &mut text) };
        let text = String::from_utf8_lossy(&self.take(text)).replace(char::is_control, " ");
        Err(Failure::new(format!("Kerberos: {}", text.trim())))
    }

    /// Copies and frees a buffer that is empty or that the library filled.
    fn take(&self, mut buffer: Buffer) -> Vec<u8> {
        if buffer.bytes.is_null() {
            return Vec::new();
        }
        // SAFETY: the library allocated `length` bytes there, and they are read before their release.
        unsafe {
            let bytes = std::slice::from_raw_parts(buffer.bytes, buffer.length).to_vec();
            (self.gss_release_buffer)(&mut 0, &mut buffer);
            bytes
        }
    }
}

/// A name or a credential: null, or the library's to release.
struct Owned(Handle, Release);

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: the function is the one for this kind of handle, and it accepts null.
        unsafe { (self.1)(&mut 0, &mut self.0) };
    }
}

/// A null name, which stands for any, if there is no principal.
fn import_name(gss: &Functions, principal: Option<&str>) -> Result<Owned, Failure> {
    let mut name = Owned(null_mut(), gss.gss_release_name);
    if let Some(principal) = principal {
        let (text, kind) = (Buffer::of(principal.as_bytes()), Oid::of(PRINCIPAL_NAME));
        // SAFETY: the inputs outlive the call, which copies them.
        gss.call(|minor, _| unsafe { (gss.gss_import_name)(minor, &text, &kind, &mut name.0) })?;
    }
    Ok(name)
}

/// The realm of principals that name none.
pub fn default_realm() -> Result<String, Failure> {
    let gss = functions()?;
    let (mut context, mut text, mut realm) = (null_mut(), null_mut(), None);
    // SAFETY: each output is used only after its call succeeded, and is freed once, by its own function.
    unsafe {
        if (gss.krb5_init_context)(&mut context) == 0 {
            if (gss.krb5_get_default_realm)(context, &mut text) == 0 {
                realm = Some(CStr::from_ptr(text).to_string_lossy().into_owned());
                (gss.krb5_free_default_realm)(context, text);
            }
            (gss.krb5_free_context)(context);
        }
    }
    realm.ok_or_else(|| Failure::new("Kerberos: krb5.conf is unreadable or has no default_realm"))
}

/// What a credential is for.
#[derive(Clone, Copy)]
pub(super) enum Usage {
    Initiate = 1,
    Accept = 2,
}

/// Our credential, and the security context that is being built on it.
pub(super) struct Context {
    gss: &'static Functions,
    credential: Owned,
    handle: Handle,
}

// SAFETY: the library ties its handles to no thread, and these are used only through `&mut self`.
unsafe impl Send for Context {}

impl Context {
    /// `store` holds the library's keys, such as `keytab`, and their values.
    pub(super) fn new(
        principal: Option<&str>,
        usage: Usage,
        store: &[(&CStr, &CStr)],
    ) -> Result<Context, Failure> {
        let gss = functions()?;
        let name = import_name(gss, principal)?;
        let pairs: Vec<_> = store
            .iter()
            .map(|(key, value)| [key.as_ptr(), value.as_ptr()])
            .collect();
        let store = List {
            count: pairs.len() as u32,
            items: pairs.as_ptr(),
        };
        let kerberos = Oid::of(KERBEROS);
        let mechanisms = List {
            count: 1,
            items: &kerberos,
        };
        let mut credential = Owned(null_mut(), gss.gss_release_cred);
        // SAFETY: the inputs outlive the call, and the two null outputs are optional.
        gss.call(|minor, _| unsafe {
            (gss.gss_acquire_cred_from)(
                minor,
                name.0,
                u32::MAX,
                &mechanisms,
                usage as c_int,
                &store,
                &mut credential.0,
                null_mut(),
                null_mut(),
            )
        })?;
        Ok(Context {
            gss,
            credential,
            handle: null_mut(),
        })
    }

    /// Takes the initiator's token. Returns ours and, once it is proved, the initiator's principal.
    pub(super) fn accept(&mut self, token: &[u8]) -> Result<(Vec<u8>, Option<String>), Failure> {
        let (gss, token, mut flags) = (self.gss, Buffer::of(token), 0);
        let mut name = Owned(null_mut(), gss.gss_release_name);
        // SAFETY: the handles are ours or null, the token outlives the call, and null outputs are optional.
        let (major, output) = gss.call(|minor, output| unsafe {
            (gss.gss_accept_sec_context)(
                minor,
                &mut self.handle,
                self.credential.0,
                &token,
                null_mut(),
                &mut name.0,
                null_mut(),
                output,
                &mut flags,
                null_mut(),
                null_mut(),
            )
        })?;
        if major & CONTINUE_NEEDED != 0 {
            return Ok((output, None));
        }
        if flags & ANONYMOUS_FLAG != 0 {
            return Err(Failure::new("Kerberos: the ticket is anonymous"));
        }
        // SAFETY: a completed call has set the name.
        let (_, text) = gss.call(|minor, text| unsafe {
            (gss.gss_display_name)(minor, name.0, text, null_mut())
        })?;
        let principal = String::from_utf8(text)
            .map_err(|_| Failure::new("Kerberos: the principal is not UTF-8"))?;
        Ok((output, Some(principal)))
    }

    /// Takes the acceptor's token, empty at first. Returns ours, and whether the acceptor has
    /// proved that it is `target`.
    pub(super) fn initiate(
        &mut self,
        target: &str,
        token: &[u8],
    ) -> Result<(Vec<u8>, bool), Failure> {
        let (gss, token, kerberos) = (self.gss, Buffer::of(token), Oid::of(KERBEROS));
        let target = import_name(gss, Some(target))?;
        // SAFETY: the handles are ours or null, the inputs outlive the call, and null outputs are optional.
        let (major, output) = gss.call(|minor, output| unsafe {
            (gss.gss_init_sec_context)(
                minor,
                self.credential.0,
                &mut self.handle,
                target.0,
                &kerberos,
                MUTUAL_FLAG | INTEGRITY_FLAG,
                0,
                null_mut(),
                &token,
                null_mut(),
                output,
                null_mut(),
                null_mut(),
            )
        })?;
        Ok((output, major & CONTINUE_NEEDED == 0))
    }

    /// Signs a message.
    pub(super) fn wrap(&mut self, message: &[u8]) -> Result<Vec<u8>, Failure> {
        let (gss, message) = (self.gss, Buffer::of(message));
        // SAFETY: the library checks the handle for null, and the message outlives the call.
        Ok(gss
            .call(|minor, output| unsafe {
                (gss.gss_wrap)(minor, self.handle, 0, 0, &message, null_mut(), output)
            })?
            .1)
    }

    /// Checks a signed message, and returns its content.
    pub(super) fn unwrap(&mut self, token: &[u8]) -> Result<Vec<u8>, Failure> {
        // MIT's library works on the token in place.
        let mut copy = token.to_vec();
        let token = Buffer {
            length: copy.len(),
            bytes: copy.as_mut_ptr(),
        };
        let gss = self.gss;
        // SAFETY: the library checks the handle for null, and the copy is writable and outlives
        // the call.
        Ok(gss
            .call(|minor, output| unsafe {
                (gss.gss_unwrap)(minor, self.handle, &token, output, null_mut(), null_mut())
            })?
            .1)
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: the handle is ours or null, and is not used again.
        unsafe { (self.gss.gss_delete_sec_context)(&mut 0, &mut self.handle, null_mut()) };
    }
}

/// Has the library read this `krb5.conf`. It looks only in the environment, so this must come
/// before the process has a second thread.
pub fn use_krb5_conf(path: &std::path::Path) -> Result<(), Failure> {
    std::fs::File::open(path)
        .map_err(|error| Failure::new(format!("cannot read {path:?}: {error}")))?;
    if !std::fs::read_dir("/proc/self/task").is_ok_and(|threads| threads.count() == 1) {
        return Err(Failure::new(
            "cannot be applied here; set KRB5_CONFIG in the environment instead",
        ));
    }
    // SAFETY: there is no other thread that could be reading the environment.
    unsafe { std::env::set_var("KRB5_CONFIG", path) };
    Ok(())
}
