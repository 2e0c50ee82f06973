//! Adding the host of the base URL as a domain.

use crate::common::TestDir;

const SERVED: &str = "302 https://t.example/";

#[test]
fn the_command_does_not_isolate_it_unasked_and_counts_the_links_at_stake() {
    let dir = TestDir::new();
    let node = dir.serve("--base-url https://go.example");
    for alias in ["a", "b", "deleted"] {
        node.create_alias(alias, "https://t.example/");
    }
    node.api("DELETE /v1/links/deleted");
    dir.run("domain add Go.example").expect_exit(0, "`--isolated true` would break 2 short links with no domain");
    dir.run("domain add other.example").expect_exit(0, "");
    assert_eq!(["go.example/a", "other.example/a"].map(|address| node.visit(address)), [SERVED, "404"]);

    dir.run("domain edit go.example --isolated true").expect_exit(0, "isolating it breaks 2 short links");
    assert_eq!(node.visit("go.example/a"), "404");
    assert_eq!(node.api("GET /v1/me").json["server"]["base_host_isolated"], true);
}
