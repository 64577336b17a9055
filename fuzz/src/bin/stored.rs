//! The serde loader.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    if let Ok(function) = serde_json::from_slice::<pointfuse::Function>(data) {
        let stored = serde_json::to_vec(&function).unwrap();
        assert!(serde_json::from_slice::<pointfuse::Function>(&stored).unwrap() == function);
    }
});
