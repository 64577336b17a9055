//! CSV and TSV tables.

use std::fmt::Write;

use crate::{Folder, check_failure, doubles, gzipped, numbers, text};

#[track_caller]
fn appended(table: impl AsRef<[u8]>, formula: &str, rest: &str) -> String {
    let folder = Folder::new();
    folder.put("t.csv", table);
    folder.eval(formula, &format!("--table t.csv {rest}"))
}

#[test]
fn other_columns_pass_through_unchanged() {
    let rows = ["id,Strike Price,note", "007, 1.50 ,\"a, \"\"b\"\"\nc\"", "=1+1,\"2\",5\" disk", "x,,", "y,nan,é"];
    let results = [",double,low", ",3.0,true", ",4.0,false", ",,", ",,false"];
    let expected: String = rows.iter().zip(results).map(|(row, results)| format!("{row}{results}\n")).collect();
    let formula = "double = k * `Strike Price`; low = double < 4; (double, low)";
    assert_eq!(appended(rows.join("\n"), formula, "k=2"), expected);
}

#[test]
fn tables_as_spreadsheets_and_people_save_them() {
    for (table, expected) in [
        ("\u{feff}a,b\r\n1.5,2\r\n", "a,b,c\r\n1.5,2,3.5\r\n"),
        ("a,b\r1.5,2\r", "a,b,c\r1.5,2,3.5\r"),
        ("a\tb\n1.5\t2\n", "a\tb\tc\n1.5\t2\t3.5\n"),
        ("a|b\n1.5|2\n", "a|b|c\n1.5|2|3.5\n"),
        ("a;b\n1,5;2\n1.234;1.000,25\n", "a;b;c\n1,5;2;3,5\n1.234;1.000,25;2234,25\n"),
        ("a;b\n1.5;2.125\n", "a;b;c\n1.5;2.125;3.625\n"),
        ("sep=;\na;b\n1;2\n", "a;b;c\n1;2;3.0\n"),
        ("\"a\",\"b\"\n\"1,5\",\"2\"\n", "\"a\",\"b\",c\n\"1,5\",\"2\",\"3,5\"\n"),
        ("a,b\n\"1,234.5\",−2\n1 000,TRUE\n", "a,b,c\n\"1,234.5\",−2,1232.5\n1 000,TRUE,1001.0\n"),
        (" a , b ,n\n 1.5 , 2, \"x,y\"\n", " a , b ,n,c\n 1.5 , 2, \"x,y\",3.5\n"),
        ("\n\na,b\n\n1.5,2\n,\n  \n1,1\n\n", "a,b,c\n1.5,2,3.5\n1,1,2.0\n"),
        ("Sales, 2026\n\"Draft\n\na,b\n1.5,2\n", "a,b,c\n1.5,2,3.5\n"),
        ("a,b,n\n1.5,2\n1,1,x,,\n", "a,b,n,c\n1.5,2,,3.5\n1,1,x,2.0\n"),
        ("```csv\na,b\n1.5,2\n```\n", "a,b,c\n1.5,2,3.5\n"),
        ("a,b\n1.5\n", "a,b,c\n1.5,,\n"),
        ("a,b", "a,b,c\n"),
        ("a,b\n1.5D+02,-2d-1\n", "a,b,c\n1.5D+02,-2d-1,149.8\n"),
        ("a,b\nNA,1\nN/A,1\n#N/A,1\nnull,1\n", "a,b,c\nNA,1,\nN/A,1,\n#N/A,1,\nnull,1,\n"),
        ("a,b\n\"n/a\",NULL\nNone,\\N\n", "a,b,c\n\"n/a\",NULL,\nNone,\\N,\n"),
        ("a,b,n\n1,2,x\0\n", "a,b,n,c\n1,2,x\0,3.0\n"),
    ] {
        assert_eq!(appended(table, "c = a + b", ""), expected, "{table:?}");
    }
    assert_eq!(appended("a\n1,5\n\"\"\n", "c = a", "--decimal ,"), "a;c\n1,5;1,5\n\"\";\n");
    assert_eq!(appended("a;b\n1.234;0\n", "c = a", "--decimal ,"), "a;b;c\n1.234;0;1234,0\n");
    assert_eq!(appended("a:b\n?:1\n-9:1\n", "c = a", "--missing ? --missing -9 --delimiter :"), "a:b:c\n?:1:\n-9:1:\n");
    assert_eq!(appended("Title\n,a\n0,1.5\n", "c = 1", ""), ",a,c\n0,1.5,1\n");
}

#[test]
fn what_cannot_be_read_is_reported_by_line_and_column() {
    let folder = Folder::new();
    for (table, status, cause) in [
        ("n,a\n\"two\nlines\",1\nx,?\n", 1, "t.csv, line 4, column 2 (`a`): `?` is not a number"),
        ("n,a\nx,2024-01-31\n", 1, "`2024-01-31` is a date or a time"),
        ("n,a\nx,2024-01-31T09:30:00Z\n", 1, "is a date or a time"),
        ("n;a\nx;31.01.2024\n", 1, "is a date or a time"),
        ("n,a\nx,1/31/24\n", 1, "is a date or a time"),
        ("n,a\nx,31-Jan-24\n", 1, "is a date or a time"),
        ("n,a\nx,09:30\n", 1, "is a date or a time"),
        ("n,a\nx,5 marks\n", 1, "without units"),
        ("n,a\nx,45.75-\n", 1, "any minus in front"),
        ("n,a\nx,#DIV/0!\n", 1, "is a spreadsheet's error"),
        ("n,a,b\n-,m,kg\nx,1,2\n", 1, "remove the line if it holds units"),
        ("n a\nx 1\n", 2, "t.csv has spaces between its columns: pass `--delimiter ' '`"),
        ("Run 7\n#   n     a\n  1.5   2.5\n", 2, "t.csv has spaces between its columns"),
        ("Title\r\n\r\nn,a\r\nx,5%\r\n", 1, "line 4, column 2 (`a`): `5%`"),
        ("n;a\nx;1.234\n", 1, "may mean 1.234 or 1234"),
        ("n,a\nx,\"1,234\"\n", 1, "may mean 1234 or 1.234"),
        (
            "n;a\nx;1,5\nx;2,5\nx;3.5\n",
            1,
            "line 4, column 2 (`a`): `3.5` is not a number where the decimal mark is `,`",
        ),
        ("n;a\n3.10;1,234\n", 1, "may mean 1234 or 1.234"),
        ("n,a\nx,1\nx,1,5\n", 1, "line 3: the row has 3 cells"),
        ("a\n1,5\n", 1, "--decimal ,"),
        ("n,a\nx,1\n\"x,2\n", 1, "line 3: a quote is never closed"),
        ("n,a\nx,1\nTotal,1\n", 1, "line 3: the row `Total` may hold the totals of others; pass `--totals skip`"),
        ("k,n,a\n1,x,1\n,\"GRAND TOTAL:\",1\n", 1, "line 3: the row `GRAND TOTAL:` may hold"),
        ("n,a\nx,1\nSource: a survey\n", 1, "line 3: `Source: a survey` stands alone"),
        ("a\n0.5\n9007199254740993\n", 1, "line 3, column 1 (`a`): f64 would round `9007199254740993`; pass `a=i64`"),
        ("a\n123456789012345678901\n", 1, "f64 would round"),
        ("a,a\n1,2\n", 1, "columns 1 and 2"),
        ("a\0,\0b\0\n\0", 1, "UTF-8"),
        ("\n", 1, "no header"),
        ("Title\nx;y\n1;2\n", 2, "the columns of t.csv are `x`, `y`"),
        ("a,result\n1,2\n", 2, "already has a column `result`"),
    ] {
        folder.put("t.csv", table);
        folder.refuses("eval", "a * 2", "--table t.csv -o out.csv", status, cause);
    }
}

#[test]
fn doubtful_readings_are_mentioned() {
    let folder = Folder::new();
    folder.put("t.csv", "Title\ne,t\n1,1700000000000000001\n");
    let told = text(&folder.command("eval", "e * t", "--table t.csv").output().unwrap().stderr);
    assert!(["on line 2", "`e` is the constant", "`t=i64`"].iter().all(|cause| told.contains(cause)), "{told}");
    assert_eq!(appended("e\n2\n", "`e` * 3", ""), "e,result\n2,6.0\n");
}

#[test]
fn rows_of_totals_are_left_out_or_kept_as_asked() {
    let table = "n,a\nTotalEnergies,1\ny,3\nTotal,4\n";
    assert_eq!(appended(table, "s = a / sum(a)", "--totals skip"), "n,a,s\nTotalEnergies,1,0.25\ny,3,0.75\n");
    assert_eq!(appended(table, "sum(a)", "--totals keep"), "8.0\n");
}

#[test]
fn a_name_finds_its_column_in_another_case() {
    assert_eq!(appended("Title\nPRICE,Größe\n2,3\n", "c = price * größe", ""), "PRICE,Größe,c\n2,3,6.0\n");
    assert_eq!(appended("GRÖSSE\n2\n", "c = Größe", ""), "GRÖSSE,c\n2,2.0\n");
    assert_eq!(appended("Rate,rate\n2,3\n", "c = rate", ""), "Rate,rate,c\n2,3,3.0\n");
    let folder = Folder::new();
    folder.put("t.csv", "Rate\n2\n");
    folder.refuses("eval", "Rate - rate", "--table t.csv", 2, "`rate` has no value");
    folder.refuses("eval", "RATE - rate", "--table t.csv", 2, "has no value");
    folder.refuses("eval", "Rates", "--table t.csv", 2, "did you mean `Rate`?");
    folder.put("t.csv", "s\n2\n");
    assert_eq!(folder.eval("c = S", "--table t.csv"), "s,c\n2,2.0\n");
    folder.refuses("eval", "S * s", "--table t.csv s=3", 2, "`S` has no value");
}

#[test]
fn a_gzipped_table_is_read() {
    // Two members, as `cat a.gz b.gz` makes.
    let table = [gzipped(b"x\n1\n"), gzipped(b"3\n")].concat();
    assert_eq!(appended(&table, "y = x", ""), "x,y\n1,1.0\n3,3.0\n");
    assert_eq!(appended(&table, "y = x - mean(x)", ""), "x,y\n1,-1.0\n3,1.0\n");
    let folder = Folder::new();
    folder.put("t.csv.gz", &table[..table.len() - 9]);
    folder.refuses("eval", "y = x", "--table t.csv.gz", 1, "cannot read t.csv.gz");
}

#[test]
fn another_format_or_encoding_is_named() {
    let folder = Folder::new();
    for (contents, status, cause) in [
        (&b"n,Gr\xf6\xdfe\nx,1\n"[..], 2, "the header of t is not UTF-8 text, but perhaps Latin-1"),
        (b"n,Gro\xdfe\nx,1\n", 2, "the header of t is not UTF-8 text"),
        (b"PAR1\x15\x04\x15\0", 1, "t is a Parquet file"),
        (b"PK\x03\x04\x14\0", 1, ".xlsx"),
        (b"\xff\xfex\0\n\0", 1, "t is UTF-16 text"),
        (&doubles("(1,)", [1.0]), 1, "t is a .npy file"),
    ] {
        folder.put("t", contents);
        folder.refuses("eval", "Größe", "--table t", status, cause);
    }
    folder.put("t.parquet", b"PAR1\x15\x04\x15\0");
    folder.refuses("eval", "x", "x=t.parquet", 1, "t.parquet is a Parquet file");
}

#[test]
fn single_spaces_divide_columns_and_runs_of_them_shift_none() {
    let folder = Folder::new();
    let run = |table: &str| {
        folder.put("t.txt", table);
        folder.command("eval", "c = b", "--table t.txt").arg("--delimiter= ").output().unwrap()
    };
    assert_eq!(text(&run("a b\n1 2\n").stdout), "a b c\n1 2 2.0\n");
    for table in ["a   b\n1.5 2\n", "a b\n1  2\n", " a b\n10 2\n"] {
        check_failure(&run(table), 1, "replace each run of them with one tab");
    }
}

#[test]
fn large_whole_numbers_are_exact() {
    let result = |table: &str, formula: &str, rest: &str| {
        appended(table, formula, rest).lines().last().unwrap().rsplit([',', ';']).next().unwrap().to_owned()
    };
    assert_eq!(result("a,b\n1700000000000000003,1700000000000000001\n", "a - b", ""), "2");
    assert_eq!(result("a,b\n-1700000000000000003,2\n", "a + b", ""), "-1700000000000000001");
    assert_eq!(result("a,b\n18446744073709551615,2\n", "a - b", ""), "18446744073709551613");
    assert_eq!(result("a;b\n1 700 000 000 000 000 003;0.5\n", "a % 10 * b", ""), "1.5");
    assert_eq!(result("a\n1700000000000000001\n1700000000000000004\n", "amax(a) - amin(a)", ""), "3");
    assert_eq!(result("a,b\n1700000000000000003.0,1.700000000000000001E+18\n", "a - b", ""), "2");
    assert_eq!(result("a\n1.000000000000000000e+18\n6.02e17\n2e18\n", "a * a", ""), "4e+36");
    assert_eq!(result("a\n9007199254740993\n", "a + 0", "a=f64"), "9007199254740992.0");
    assert_eq!(result("a\n0.5\n1e20\n100000000000000000000\n", "a / 1e20", ""), "1.0");

    // The first rows decide the types. A later cell that does not fit says what to pass.
    let folder = Folder::new();
    folder.put("t.csv", format!("n,a\n{}x,9007199254740993\n", "x,1\n".repeat(3000)));
    folder.refuses("eval", "amax(a)", "--table t.csv", 1, "line 3002, column 2 (`a`): f64 would round");
    assert_eq!(folder.eval("amax(a)", "--table t.csv a=i64"), "9007199254740993\n");
    folder.put("t.csv", format!("n,a\n{}x,0.5\n", "x,9007199254740993\n".repeat(3000)));
    folder.refuses("eval", "amax(a)", "--table t.csv", 1, "`0.5` is not an integer that i64 holds; pass `a=f64`");
}

#[test]
fn empty_cells_are_missing_values() {
    let table = "n,a,b,c\nx,4,,1\ny,NA,2,0\nz,6,9,\n";
    let results = |formula: &str| {
        let lines = appended(table, formula, "");
        Vec::from_iter(lines.lines().skip(1).map(|line| line.splitn(5, ',').last().unwrap())).join(" ")
    };
    for (formula, expected) in [
        ("(a*2, b*2)", "8.0, ,4.0 12.0,18.0"),
        ("where(c, a, b)", "4.0 2.0 "),
        ("(a > 5 or b > 1, a > 5 and b > 5)", ",false true,false true,true"),
        ("(coalesce(a, b, 0), isnull(a), fmax(a, b))", "4.0,false,4.0 2.0,true,2.0 6.0,false,9.0"),
        ("where(a > 5, null, int(a))", "4  "),
        ("(a / sum(a), count(b), mean(where(c, b, null)))", "0.4,2, ,2, 0.6,2,"),
        ("s = 0; for i in 0..int(b) { s += i }; s", " 1 36"),
    ] {
        assert_eq!(results(formula), expected, "{formula}");
    }
    let large = "n,q\nx,9007199254740993\ny,\n";
    assert_eq!(appended(large, "r = q + 2", ""), "n,q,r\nx,9007199254740993,9007199254740995\ny,,\n");
    assert_eq!(
        appended("null,a_marker,a\n1,2,\n", "`null` + a_marker + isnull(a)", "").lines().last(),
        Some("1,2,,4.0")
    );
    // The masks of many chunks stay with their rows.
    let long = format!("n,a\n{}", "x,1\nx,\nx,3\n".repeat(100_000));
    assert_eq!(appended(long, "r = a - mean(a)", ""), format!("n,a,r\n{}", "x,1,-1.0\nx,,\nx,3,1.0\n".repeat(100_000)));

    let folder = Folder::new();
    folder.put("t.csv", table);
    folder.eval("coalesce(a, 0) / c", "--table t.csv -o out.npy");
    assert!(folder.eval("x", "x=out.npy").starts_with("4.0\nnan\nnan"));
    folder.refuses("eval", "int(a)", "--table t.csv -o whole.npy", 1, "coalesce(..., 0)");
    folder.eval("r = where(x > 0, int(x), null)", "x=0:1:2 -o out.csv");
    assert_eq!(folder.get("out.csv"), b"r\n\"\"\n1\n");
}

#[test]
fn the_name_of_the_output_picks_its_form() {
    let folder = Folder::new();
    folder.put("t.tsv", b"\xef\xbb\xbfn\tx\nM\xfcller, K\t1\n\"a\tb\"\t3\n");
    folder.eval("y = x", "--table t.tsv -o out.csv");
    assert_eq!(folder.get("out.csv"), b"\xef\xbb\xbfn,x,y\n\"M\xfcller, K\",1,1.0\n\"a\tb\",3,3.0\n");
    folder.eval("x * w", "--table t.tsv w=1:2:2 -o out.npy");
    assert_eq!(folder.get("out.npy"), doubles("(2,)", [1.0, 6.0]));
    assert_eq!(folder.eval("mean(x)", "--table t.tsv"), "2.0\n");
}

/// Rows whose quotes hold line breaks, so that many a chunk would end inside one.
fn long_table(rows: usize, result: impl Fn(usize) -> String) -> String {
    (0..rows).fold(String::new(), |mut table, row| {
        write!(table, "\"a\r\n{}\"\",\n\",{row},3\" x{}\r\n", "b".repeat(row % 7), result(row)).unwrap();
        table
    })
}

#[test]
fn a_table_of_many_chunks() {
    const ROWS: usize = 150_001;
    let (folder, rows) = (Folder::new(), long_table(ROWS, |_| String::new()));
    folder.put("t.csv", format!("n,x,m\r\n{rows}"));
    let expected = |result: &dyn Fn(usize) -> f64| {
        "n,x,m,y\r\n".to_owned() + &long_table(ROWS, |row| format!(",{:?}", result(row)))
    };
    assert!(folder.eval("y = x / 2", "--table t.csv --threads 3") == expected(&|row| row as f64 / 2.0));

    let centred = expected(&|row| row as f64 - (ROWS / 2) as f64);
    let input = std::fs::File::open(folder.0.path().join("t.csv")).unwrap();
    assert!(
        text(&folder.command("eval", "y = x - mean(x)", "--table -").stdin(input).output().unwrap().stdout) == centred
    );

    let draws = numbers(&folder.eval("1 + uniform()", &format!("--count {ROWS} --seed 5")));
    assert!(folder.eval("y = 1 + uniform()", "--table t.csv --seed 5 --threads 3") == expected(&|row| draws[row]));

    folder.put("t.csv", format!("n,x,m\r\n{rows}a,first,b\r\n{rows}a,second,b\r\n"));
    folder.refuses(
        "eval",
        "x + 1",
        "--table t.csv --threads 3 -o out.csv",
        1,
        &format!("line {}, column 2 (`x`): `first`", 3 * ROWS + 2),
    );
}
