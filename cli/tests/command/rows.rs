//! No row of a table is lost, merged with another or taken for the header without a word.

use crate::{Folder, doubles, text};

/// The output and the notes of a run over `table` that succeeds.
#[track_caller]
fn run(table: &str, formula: &str, rest: &str) -> (String, String) {
    let folder = Folder::new();
    folder.put("t.csv", table);
    let output = folder.command("eval", formula, &format!("--table t.csv {rest}")).output().unwrap();
    assert!(output.status.success(), "{table:?}: {}", text(&output.stderr));
    (text(&output.stdout), text(&output.stderr))
}

/// Checks that replacing `table` with its results is refused, and leaves it as it was.
#[track_caller]
fn refused(table: &str, formula: &str, status: i32, cause: &str) {
    let folder = Folder::new();
    folder.put("t.csv", table);
    folder.refuses("eval", formula, "--table t.csv -o t.csv", status, cause);
    assert_eq!(text(&folder.get("t.csv")), table);
}

#[test]
fn the_first_row_is_the_header_of_a_plain_table() {
    let folder = Folder::new();
    folder.put("t.csv", "id\n1\n2\n3\n");
    let draws = folder.eval("uniform()", "--count 3 --seed 1");
    folder.eval("r = uniform()", "--table t.csv -o t.csv --seed 1");
    let rows: String = (1..).zip(draws.lines()).map(|(id, draw)| format!("{id},{draw}\n")).collect();
    assert_eq!(text(&folder.get("t.csv")), format!("id,r\n{rows}"));

    for table in [
        "name\nAda\nBob\n",
        "name\nAda\n7\n",
        "id,2020\nfoo,bar\nbaz,1\n",
        ",name\nfirst,Ada\n2,Bob\n",
        "id,,,\n1,,,\n2,3,4,5\n",
        "name,city\nAda,London\nBob,Paris\n",
    ] {
        let expected = table.replace('\n', ",7\n").replacen(",7", ",r", 1);
        assert_eq!(run(table, "r = 7", ""), (expected, String::new()));
    }
}

#[test]
fn a_row_of_data_is_not_taken_for_the_header() {
    for (table, formula, status, cause) in [
        ("x\n1\n2\nx\n", "r = x", 1, "line 4, column 1 (`x`): the header is repeated here"),
        ("x,y\n1,2,3\nx,y\n4,5\n", "r = x", 1, "line 2: the row has 3 cells"),
        ("n,x\na,1\n\nn,x,y\nb,2,3\n", "r = x", 1, "line 4: the row has 3 cells"),
        ("key,value\nfoo,1\nx,2\n", "r = x", 2, "the columns of t.csv are `key`, `value`"),
        ("symbol,kind\nA,put\nS,call\n", "r = S", 2, "`S` has no value"),
        ("a,b\n1,2\n3,4,x\n", "r = x", 2, "`x` has no value"),
        ("name\nAda\nSmith, John\nBob\n", "r = 7", 1, "say which with `--header 1` or `--header 3`"),
        ("id\n1\n2\n\nfoo,bar\n1,2\n", "r = 7", 1, "on line 1 or on line 5"),
        ("Sales\n\nid\n1\n", "r = 7", 1, "on line 1 or on line 3"),
        ("1,2\n3,4\n", "r = 7", 1, "has no header: line 1 holds only numbers"),
        ("\"id\n1\n2\n", "r = 7", 1, "a quote in its header, on line 1, that is not closed"),
    ] {
        refused(table, formula, status, cause);
    }
    assert_eq!(run("0,1\n3,4\n", "r = 7", "--header 1").0, "0,1,r\n3,4,7\n");
    assert_eq!(run("Title\r\n\r\na;b\r\nx;y\r\n", "r = 7", "--header 3").0, "a;b;r\r\nx;y;7\r\n");
}

#[test]
fn lines_above_the_header_are_left_out_unless_the_table_is_replaced() {
    for title in ["Sales\n", "Sales,,\n,,\n", "x\n", "Sales\nBy,Ada\n\n", "\"Draft\n", "In,Out,\n"] {
        for (formula, result) in [("r = x", "1.0"), ("r = 7", "7")] {
            let (table, expected) = (format!("{title}n,x,y\na,1,2\n"), format!("n,x,y,r\na,1,2,{result}\n"));
            assert_eq!(run(&table, formula, "").0, expected, "{table:?}");
            let folder = Folder::new();
            folder.put("t.csv", table);
            folder.eval(formula, "--table t.csv -o t.csv");
            assert_eq!(text(&folder.get("t.csv")), format!("{title}{expected}"));
        }
    }
    assert_eq!(run("Sales\nx\n1\n", "r = x", "").0, "x,r\n1,1.0\n");
    assert_eq!(run("In,Out\nx,y\n1,2\n", "r = x", "").0, "x,y,r\n1,2,1.0\n");
    assert_eq!(run("People\nland,2020,2021\na,1,2\n", "r = `2021`", "").0, "land,2020,2021,r\na,1,2,2.0\n");
}

#[test]
fn a_table_is_not_replaced_by_its_mean() {
    refused("x\n1\n2\n", "mean(x)", 2, "the results would replace the table in t.csv");
}

#[test]
fn quotes_of_different_cells_do_not_merge_rows() {
    for table in [
        "n\tx\n\"Big\t1\nmid\t2\n12\" pipe\t3\n",
        "n\tx\n\"Big\t1\nmid\t2\n12\"\t3\n",
        "n,x\n\"Big,1\nmid,2\n12\" pipe,3\n",
        "n,x\n\"Big,1\nmid,2\n12\",3\n",
        "x;n\n1;\"\n2;b\n3;\"\n",
        "n,m,x\n\"Big,a,1\nb,c,2\nd,12\",3\n",
        "n\tm\tx\n\"Big\t12\" pipe\t1\na\tb\t2\nc\td\t3\n",
    ] {
        refused(table, "r = x", 1, "line 2: a quote here seems to swallow");
        assert_eq!(run(table, "sum(x)", "--quotes literal").0, "6.0\n");
    }
    assert_eq!(run("n,x\n\"Big,1\n12\",3\n", "sum(x)", "--quotes enclose").0, "3.0\n");
    refused("x,\"n\n1,12\"\n2,b\n", "r = x", 1, "line 1: a quote here seems to swallow the rows");
    assert_eq!(run("x,\"Price\nnet, in USD\"\n2,b\n", "sum(x)", "").0, "2.0\n");
    // Each line of this address has as many commas as a row.
    assert_eq!(run("x,n\n1,\"Main St\nSpringfield, IL\"\n", "sum(x)", "").0, "1.0\n");

    let folder = Folder::new();
    folder.put("t.tsv", "n\tx\n\"Big\" nut, M8\t1\n");
    folder.eval("r = x", "--table t.tsv -o out.csv");
    assert_eq!(text(&folder.get("out.csv")), "n,x,r\n\"\"\"Big\"\" nut, M8\",1,1.0\n");
}

#[test]
fn an_empty_row_is_mentioned_and_never_shifts_the_others() {
    let folder = Folder::new();
    for (table, skipped, kept) in [
        ("x,y\n1,2\n,\n3,4\n", "x,y,r\n1,2,1.0\n3,4,3.0\n", "x,y,r\n1,2,1.0\n,,\n3,4,3.0\n"),
        ("x\n1\n\n3\n", "x,r\n1,1.0\n3,3.0\n", "x,r\n1,1.0\n,\n3,3.0\n"),
    ] {
        let note = "note: t.csv, line 3: an empty row is left out; pass `--empty-rows keep` if such rows are data\n";
        assert_eq!(run(table, "r = x", ""), (skipped.into(), note.into()));
        assert_eq!(run(table, "r = x + 0*amax(x)", ""), (skipped.into(), note.into()));
        assert_eq!(run(table, "r = x", "--empty-rows skip"), (skipped.into(), String::new()));
        assert_eq!(run(table, "r = x", "--empty-rows keep"), (kept.into(), String::new()));

        refused(table, "r = x", 1, "line 3: the row is empty");
        folder.put("t.csv", table);
        folder.refuses("eval", "x", "--table t.csv -o out.npy", 1, "line 3: the row is empty");
        folder.eval("where(isnan(x), -1, x)", "--table t.csv -o out.npy --empty-rows keep");
        assert_eq!(folder.get("out.npy"), doubles("(3,)", [1.0, -1.0, 3.0]));
    }
    // Empty rows at the end move no others, however many chunks they fill.
    let table = format!("x,y\n1,2\n{}", ",\n".repeat(700_000));
    folder.put("t.csv", &table);
    folder.eval("x", "--table t.csv -o out.npy");
    assert_eq!(folder.get("out.npy"), doubles("(1,)", [1.0]));
    refused(&(table + "3,4\n"), "r = x", 1, "line 3: the row is empty");
}

#[test]
fn a_line_end_across_two_chunks_is_no_empty_row() {
    // With rows of three bytes, one of these headers puts the end of a chunk between a CR and its LF.
    for header in ["x", "x ", "x  "] {
        let table = format!("{header}\r\n{}", "1\r\n".repeat(500_000));
        assert_eq!(run(&table, "sum(x)", ""), ("500000.0\n".into(), String::new()));
    }
}

#[test]
fn each_row_that_is_left_out_as_totals_is_listed() {
    let (table, notes) = run("n,x\nIBM,1\nSUM,5\nXOM,3\nTotal,9\n", "s = x / sum(x)", "--totals skip");
    assert_eq!(table, "n,x,s\nIBM,1,0.25\nXOM,3,0.75\n");
    let note = |line, label| format!("note: t.csv, line {line}: the row `{label}` is left out as a row of totals\n");
    assert_eq!(notes, note(3, "SUM") + &note(5, "Total"));
}
