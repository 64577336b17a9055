//! Reductions by groups, of tables and of arrays.

use crate::{Folder, doubles, npy};

#[test]
fn groups_make_a_table_even_if_they_are_as_many_as_the_rows() {
    let folder = Folder::new();
    folder.put("t.csv", "k,x\n3,1.5\n0,\n,7\n3,2\n");
    for (formula, expected) in [
        ("total = sum(x, by=k); top = amax(x, by=k); (total, top)", "total,top\n0.0,\n0.0,\n0.0,\n3.5,2.0\n"),
        ("n = bincount(k, minlength=5)", "1\n0\n0\n2\n0\n"),
        ("e = histogram(x, 3, (0, 3))[1]", "0.0\n1.0\n2.0\n3.0\n"),
        ("y = x - mean(x, by=k, keepdims=true)", "k,x,y\n3,1.5,-0.25\n0,,\n,7,\n3,2,0.25\n"),
    ] {
        assert_eq!(folder.eval(formula, "--table t.csv"), expected, "{formula}");
    }
    folder.refuses("eval", "(2*x, sum(x, by=k))", "--table t.csv", 2, "has a value for each group");
    folder.refuses("eval", "sum(x, by=k)", "--table t.csv -o t.csv", 2, "would replace the table");
    folder.refuses("eval", "sum(k, by=x)", "--table t.csv", 1, "1.5");
}

#[test]
fn zones_of_an_array() {
    let folder = Folder::new();
    folder.put("x.npy", doubles("(2, 3)", [1.0, 2.0, 3.0, 4.0, 5.0, 6.0]));
    folder.put("zone.npy", npy("|u1", "(2, 3)", &[0, 0, 3, 1, 3, 3]));
    assert_eq!(folder.eval("sum(x, by=zone)", "x=x.npy zone=zone.npy"), "3.0\n4.0\n0.0\n14.0\n");
    folder.refuses("eval", "sum(x, by=zone, groups=2)", "x=x.npy zone=zone.npy", 1, "key 3 is out of range");
}
