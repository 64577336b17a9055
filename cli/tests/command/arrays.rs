//! Arrays in and out: .npy, .npz, ranges and text.

use crate::{Folder, doubles, npy, npy_of_version, numbers};

#[test]
fn every_type_in_either_byte_order_comes_back_as_it_went() {
    let folder = Folder::new();
    for code in ["b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16"] {
        let size: usize = code[1..].parse().unwrap();
        let little: Vec<u8> = (0..6 * size as u8).map(|byte| if code == "b1" { byte % 2 } else { byte + 1 }).collect();
        let part = if code.starts_with('c') { size / 2 } else { size };
        let big: Vec<u8> = little.chunks(part).flat_map(|number| number.iter().rev().copied()).collect();
        let native = format!("{}{code}", if size == 1 { '|' } else { '<' });
        for (version, descr, elements) in [(1, &native, &little), (2, &format!(">{code}"), &big), (3, &native, &little)]
        {
            folder.put("x.npy", npy_of_version(version, descr, false, "(2, 3)", elements));
            folder.eval("x", "x=x.npy -o y.npy");
            assert_eq!(folder.get("y.npy"), npy(&native, "(2, 3)", &little), "{descr}");
        }
    }
}

#[test]
fn fortran_order_is_read_and_kept() {
    let folder = Folder::new();
    folder.put("f.npy", npy_of_version(1, "|u1", true, "(2, 3)", &[1, 4, 2, 5, 3, 6]));
    folder.put("c.npy", npy("|u1", "(2, 3)", &[10, 20, 30, 40, 50, 60]));
    assert_eq!(folder.eval("f", "f=f.npy"), "1\n2\n3\n4\n5\n6\n");
    assert_eq!(folder.eval("sum(f, axis=1)", "f=f.npy"), "6\n15\n");
    folder.eval("u8(f + c)", "f=f.npy c=c.npy -o mixed.npy");
    assert_eq!(folder.get("mixed.npy"), npy("|u1", "(2, 3)", &[11, 22, 33, 44, 55, 66]));
    folder.eval("u8(f * k)", "f=f.npy k=2 -o kept.npy");
    assert_eq!(folder.get("kept.npy"), npy_of_version(1, "|u1", true, "(2, 3)", &[2, 8, 4, 10, 6, 12]));
}

#[test]
fn arrays_without_axes_or_elements() {
    let folder = Folder::new();
    folder.put("one.npy", doubles("()", [1.5]));
    folder.put("none.npy", doubles("(0, 3)", []));
    folder.eval("x * 2", "x=one.npy -o y.npy");
    assert_eq!(folder.get("y.npy"), doubles("()", [3.0]));
    folder.eval("x * y", "x=one.npy y=none.npy -o y.npy");
    assert_eq!(folder.get("y.npy"), doubles("(0, 3)", []));
    folder.eval("sum(x, axis=1)", "x=none.npy -o y.npy");
    assert_eq!(folder.get("y.npy"), doubles("(0,)", []));
    assert_eq!(folder.eval("x", "x=none.npy"), "");
    assert_eq!(folder.eval("(x, y)", "x=none.npy y=1"), "x,y\n");
}

#[test]
fn the_first_range_varies_fastest() {
    let folder = Folder::new();
    folder.eval("x + y", "x=-1:1:3 y=20:10:2 -o grid.npy");
    assert_eq!(folder.get("grid.npy"), doubles("(2, 3)", [19.0, 20.0, 21.0, 9.0, 10.0, 11.0]));
    assert_eq!(numbers(&folder.eval("x", "x=-pi:2*pi:2")), [-std::f64::consts::PI, std::f64::consts::TAU]);
}

#[test]
fn a_range_may_span_all_of_f64() {
    assert_eq!(numbers(&Folder::new().eval("x", "x=-1e308:1e308:3")), [-1e308, 0.0, 1e308]);
}

#[test]
fn pieces_of_a_large_job_join_up() {
    let folder = Folder::new();
    // Rows longer than a piece, and many rows to a piece.
    for (planes, rows, columns) in [(2, 2, 300_001), (3, 701, 401)] {
        folder.put("a.npy", doubles(&format!("({planes}, 1, {columns})"), (0..planes * columns).map(f64::from)));
        let expected = (0..planes * rows * columns).map(|at| {
            let (plane, row, column) = (at / columns / rows, at / columns % rows, at % columns);
            f64::from(plane * columns + column) + f64::from(column) * 0.5 - f64::from(row)
        });
        let expected = doubles(&format!("({planes}, {rows}, {columns})"), expected);
        let ranges = format!("x=0:{}:{columns} y=0:{}:{rows}", columns - 1, rows - 1);
        for threads in [1, 3] {
            folder.eval("a + x*0.5 - y", &format!("a=a.npy {ranges} --threads {threads} -o out.npy"));
            assert!(folder.get("out.npy") == expected);
        }
    }
    let printed = numbers(&folder.eval("x", "x=0:199999:200000 --threads 3"));
    assert!(printed.into_iter().eq((0..200_000).map(f64::from)));
}

#[test]
fn draws_are_the_same_in_pieces_and_whole() {
    let folder = Folder::new();
    folder.eval("uniform()", "--count 1e6 --seed 7 -o pieces.npy");
    // A reduction makes the job run whole.
    folder.eval("uniform() * amax(one)", "one=1.0 --count 1_000_000 --seed 7 -o whole.npy");
    assert!(folder.get("pieces.npy") == folder.get("whole.npy"));
    assert_ne!(folder.eval("uniform()", ""), folder.eval("uniform()", ""));
}

/// The name and contents of each member, found through the archive's directory and checked against its checksum.
fn members(archive: &[u8]) -> Vec<(String, &[u8])> {
    let number =
        |at: usize, size: usize| archive[at..at + size].iter().rev().fold(0, |all, &byte| all << 8 | usize::from(byte));
    let end = archive.len() - 22;
    assert_eq!(&archive[end..end + 4], b"PK\x05\x06");
    let mut entry = number(end + 16, 4);
    let member = |_| {
        assert_eq!(&archive[entry..entry + 4], b"PK\x01\x02");
        let extra = entry + 46 + number(entry + 28, 2);
        let (name, size, local) =
            (crate::text(&archive[entry + 46..extra]), number(extra + 4, 8), number(extra + 20, 8));
        let contents = &archive[local + 30 + number(local + 26, 2) + number(local + 28, 2)..][..size];
        assert_eq!([number(entry + 16, 4), number(local + 14, 4)], [crc32fast::hash(contents) as usize; 2]);
        entry = extra + number(entry + 30, 2);
        (name, contents)
    };
    (0..number(end + 10, 2)).map(member).collect()
}

#[test]
fn several_results_go_to_an_archive() {
    let folder = Folder::new();
    // The larger job is computed straight into the mapped file.
    for count in [5, 2_200_001] {
        let (range, shape, middle) =
            (format!("x=0:{}:{count} -o out.npz", count - 1), format!("({count},)"), count / 2);
        folder.eval("twice = 2*x; low = x < 2; (twice, low)", &range);
        let twice = doubles(&shape, (0..count).map(|x| f64::from(2 * x)));
        let low = npy("|b1", &shape, &(0..count).map(|x| u8::from(x < 2)).collect::<Vec<_>>());
        assert!(members(&folder.get("out.npz")) == [("twice.npy".into(), &twice[..]), ("low.npy".into(), &low[..])]);

        folder.eval("m = mean(x); d = x - m; (m, d)", &range);
        let (m, d) = (doubles("()", [middle.into()]), doubles(&shape, (0..count).map(|x| f64::from(x - middle))));
        assert!(members(&folder.get("out.npz")) == [("m.npy".into(), &m[..]), ("d.npy".into(), &d[..])]);
    }
}

#[test]
fn text_is_the_shortest_that_reads_back() {
    let folder = Folder::new();
    for (formula, printed) in [
        ("0.1 + 0.2", "0.30000000000000004"),
        ("f32(0.1)", "0.1"),
        ("5e-324", "5e-324"),
        ("-0.0", "-0.0"),
        ("-inf", "-inf"),
        ("nan", "nan"),
        ("u64(18446744073709551615)", "18446744073709551615"),
        ("1 < 2", "true"),
        ("c64(0.1 - 2i)", "0.1-2.0j"),
    ] {
        assert_eq!(folder.eval(formula, ""), format!("{printed}\n"));
    }
    folder.eval("m = amax(x); (x, m)", "x=0:1:2 -o out.tsv");
    assert_eq!(folder.get("out.tsv"), b"x\tm\n0.0\t1.0\n1.0\t1.0\n");
    folder.eval("`=a,b` = x", "x=1 -o out.csv");
    assert_eq!(folder.get("out.csv"), b"\"'=a,b\"\n1\n");
}

#[test]
fn damaged_and_unsupported_files_are_refused() {
    let (folder, good) = (Folder::new(), doubles("(3,)", [1.0, 2.0, 3.0]));
    let records = [&good[..20], b"[('a', '<f8')]", &good[34..]].concat();
    for (file, cause) in [
        (good[..good.len() - 1].to_vec(), "promises 24 bytes of elements, and it has 23"),
        ([&good[..], &[0; 8]].concat(), "is too long"),
        (good[..40].to_vec(), "cut short inside its header"),
        (b"\x93NUMPY\x02\x00\xff\xff\xff\xff{".to_vec(), "claims a header of 4294967295 bytes"),
        (b"\x93NUMPY\x09\x00\x00\x00".to_vec(), "version 9"),
        (doubles("(1000000000000000,)", [1.0]), "is cut short"),
        (doubles("(4294967296, 4294967296)", []), "`shape`"),
        (doubles("(-1,)", []), "`shape`"),
        (npy("<f16", "(1,)", &[0; 16]), "`<f16`"),
        (npy("|b2", "(1,)", &[0; 2]), "`|b2`"),
        (npy("<V2", "(1,)", &[0; 2]), "bfloat16"),
        (npy("|O", "(1,)", &[0; 8]), "`|O`"),
        (records, "records"),
        (b"x\n1\n".to_vec(), "--table"),
        (Vec::new(), "not a .npy file"),
    ] {
        folder.put("x.npy", file);
        folder.refuses("eval", "x", "x=x.npy -o y.npy", 1, cause);
    }
}

#[test]
fn explain_shows_where_halves_are_read_and_stored() {
    let graph = Folder::new().run("explain", "x / 3", "x=bf16");
    assert!(graph.contains("# x: f32, from bf16\n") && graph.contains("# f32, stored as bf16\n"), "{graph}");
}
