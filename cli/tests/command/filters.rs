//! `--where`, which keeps some rows of a table.

use crate::{Folder, check_failure, text};

fn eval(folder: &Folder, formula: &str, condition: &str, rest: &str) -> std::process::Output {
    folder.command("eval", formula, rest).args(["--where", condition]).output().unwrap()
}

#[test]
fn rows_are_kept_by_their_columns_and_results() {
    let folder = Folder::new();
    folder.put("t.csv", "day,price,e\n1,80,5\n2,100,6\n3,,7\n4,50,8\n5,75,9\n");
    for (formula, condition, rest, expected) in [
        ("r = price/shift(price, 1) - 1", "r > 0.3", "", "5,75,9,0.5\n"),
        ("r = 2*day", "price < limit", "limit=76", "4,50,8,8.0\n5,75,9,10.0\n"),
        ("r = 2*day", "isnull(price) or `e` == 5", "", "1,80,5,2.0\n3,,7,6.0\n"),
        ("r = price - median(price)", "-r > 0", "", "4,50,8,-27.5\n5,75,9,-2.5\n"),
        ("r = day + mean(day)", "day == argmax(price) + 1", "", "2,100,6,5.0\n"),
        ("r = price > 90", "r", "", "2,100,6,true\n"),
        ("r = day", "sqrt(1.5 - day)", "", "1,80,5,1.0\n"),
        ("r = day", "sum(day) < 0", "", ""),
    ] {
        let output = eval(&folder, formula, condition, &format!("--table t.csv {rest}"));
        assert_eq!(text(&output.stdout), format!("day,price,e,r\n{expected}"), "{}", text(&output.stderr));
    }
}

#[test]
fn a_scan_of_a_table_without_rows_gives_its_header() {
    let folder = Folder::new();
    folder.put("t.csv", "x,y\n\n");
    assert_eq!(folder.eval("total = cumsum(x)", "--table t.csv --where x>0"), "x,y,total\n");
}

#[test]
fn a_long_table_keeps_its_order_across_chunks() {
    let folder = Folder::new();
    let rows = |row: &dyn Fn(u64) -> Option<String>| (0..200_000).filter_map(row).collect::<String>();
    folder.put("t.csv", format!("n\n{}", rows(&|n| Some(format!("{}\n", n * n % 1009)))));
    let kept = |n: u64| {
        let (value, before) = (n * n % 1009, n.checked_sub(1)?.pow(2) % 1009);
        (value > before + 900).then(|| format!("{value},{}\n", value - before))
    };
    let output = eval(&folder, "rise = int(n - shift(n, 1))", "rise > 900", "--table t.csv");
    assert_eq!(text(&output.stdout), format!("n,rise\n{}", rows(&kept)));
}

#[test]
fn a_condition_that_may_be_a_slip_is_refused() {
    let folder = Folder::new();
    folder.put("t.csv", "x\n1\n2\n");
    for (formula, condition, rest, cause) in [
        ("y = 2*x", "y = 2", "--table t.csv", "to compare write `==`"),
        ("y = 2*x", "y >", "--table t.csv", "`--where` is not a formula"),
        ("y = 2*x", "(y > 1, x > 1)", "--table t.csv", "join several with `and`"),
        ("y = 2*x", "z > 1", "--table t.csv", "`z` has no value"),
        ("d = 2*x; y = d + 1", "d > 1", "--table t.csv", "make it a result"),
        ("y = 2*x", "x > 1", "--table t.csv k=2", "`k` is given a value"),
        ("mean(x)", "x > 1", "--table t.csv", "where="),
        ("y = 2*x", "x > 1", "--table t.csv -o y.npy", "writes a table"),
        ("y = 2*x", "x > 1", "x=2", "--table"),
    ] {
        check_failure(&eval(&folder, formula, condition, rest), 2, cause);
    }
    check_failure(&eval(&folder, "y = 2*x", "x[[0, 1, 0]] > 1", "--table t.csv"), 1, "`--where` has the shape");
}
