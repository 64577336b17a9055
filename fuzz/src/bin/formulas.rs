//! The parser, the printer and the lowering.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    if let Some(function) = str::from_utf8(data).ok().and_then(pointfuse_fuzz::parse) {
        pointfuse_fuzz::exercise(&function, data);
    }
});
