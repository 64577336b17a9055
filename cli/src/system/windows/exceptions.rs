//! Explains the exception that comes from a mapped file.

use std::io::{self, Write};
use std::sync::Once;

use windows_sys::Win32::Foundation::EXCEPTION_IN_PAGE_ERROR;
use windows_sys::Win32::System::Diagnostics::Debug::{
    AddVectoredExceptionHandler, EXCEPTION_CONTINUE_SEARCH, EXCEPTION_POINTERS,
};

use crate::system::lost_pages;

pub fn catch_lost_pages() {
    static CAUGHT: Once = Once::new();
    // SAFETY: the handler has the signature that the system asks for, and lasts as long as the process.
    CAUGHT.call_once(|| _ = unsafe { AddVectoredExceptionHandler(0, Some(explain_lost_page)) });
}

unsafe extern "system" fn explain_lost_page(exception: *mut EXCEPTION_POINTERS) -> i32 {
    // SAFETY: the system passes the details of the exception.
    let record = unsafe { &*(*exception).ExceptionRecord };
    if record.ExceptionCode == EXCEPTION_IN_PAGE_ERROR {
        let [_kind_of_access, address, ..] = record.ExceptionInformation;
        lost_pages::explain(address, |message| {
            let _ = io::stderr().write_all(message.as_bytes());
            std::process::exit(1)
        });
    }
    EXCEPTION_CONTINUE_SEARCH
}
