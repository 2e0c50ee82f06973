//! The list readers, on lists as people write them.

use shunt::lists::{Format, Hosts, Item, List, Options};

/// The format, then a line for each item.
fn read_with(input: &[u8], options: &Options) -> Result<Vec<String>, String> {
    let list = List::open(input, options).map_err(|error| error.to_string())?;
    let format = list.format().to_string();
    let items = list.map(|item| match item.unwrap() {
        (_, Item::Row(row)) => {
            let rules = row.rules();
            let flags =
                [(rules.forward_query, " query"), (rules.ignore_case, " caseless"), (rules.pattern, " pattern")];
            let flags: String = flags.iter().filter(|(set, _)| *set).map(|(_, name)| *name).collect();
            let source = row.key().map_or("(minted)".into(), ToString::to_string);
            format!("{source} {} {}{flags}", row.target().as_str(), u16::from(rules.redirect_status))
        }
        (line, Item::Repeat) => format!("{line}: repeat"),
        (line, Item::Warning(text)) => format!("{line}: warning: {text}"),
        (line, Item::Unusable(_, cause)) => format!("{line}: {cause}"),
    });
    Ok([format].into_iter().chain(items).collect())
}

fn read(input: impl AsRef<[u8]>) -> Vec<String> {
    read_with(input.as_ref(), &Options::default()).unwrap()
}

#[test]
fn a_table_reads_the_same_however_it_was_saved() {
    let clean = "/café\thttps://t.example/?a=1,2\n/b c\t/d\n";
    let want = ["table", "/café https://t.example/?a=1,2 302", "/b c /d 302"];
    for text in [
        clean,
        "/café,\"https://t.example/?a=1,2\"\r\n/b c,/d",
        "\u{feff}/café;https://t.example/?a=1,2;;\r;;;\r/b c;/d;;\r",
        "# links\n\n  \"/café\", \"https://t.example/?a=1,2\" \n \t\n\u{a0}/b c , /d\n",
        "sep=;\ncafe\u{301};https://t.example/?a=1,2\n\"# a; b\";\n/b%20c;/d\n",
        "Spring links;\n;\n Short Code ;LONG URL\ncafé;https://t.example/?a=1,2\nb c;/d\n",
        "destination\tfrom\nhttps://t.example/?a=1,2\t/café\n/d\t/b c\n",
    ] {
        assert_eq!(read(text), want, "{text:?}");
    }
    let utf_16: Vec<u8> = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(read(utf_16), want);
}

#[test]
fn a_tables_sources_are_literal_and_may_name_a_host() {
    assert_eq!(
        read("/a/*\t/1\n/css/:hover\t/2\nHTTPS://Café.example:8443\t/3\ngo.example/x\t/4\nv1.2/x\t/5\n/a/*\t/1"),
        [
            "table",
            "1: warning: `*` is literal text here; only Netlify's format has patterns",
            "/a/* /1 302",
            "/css/:hover /2 302",
            "xn--caf-dma.example/ /3 302",
            "4: warning: `go.example` is read as a host, here and below; a source that is a path starts with `/`",
            "go.example/x /4 302",
            "/v1.2/x /5 302",
            "6: repeat",
        ]
    );
}

#[test]
fn each_unusable_row_of_a_table_has_its_cause_and_spoils_no_other() {
    let long = format!("/long,/{}", "x".repeat(64 * 1024));
    let rows = [
        "/a,/1",
        "\"/b,/2",
        "/c,https://t.example/?x=1,2",
        &long,
        "/d,/d",
        "/_/ready,/1",
        "/../e,/1",
        "/f,t.example",
        "/g,/7",
    ];
    assert_eq!(
        read(rows.join("\n")),
        [
            "table",
            "/a /1 302",
            "2: a quote is not closed; a cell cannot span lines",
            "3: `2` is in a column too many; quote a cell that holds the separator",
            "4: the line is longer than 64 KiB",
            "5: the target is the source, which would be a loop",
            "6: the source is under `/_/`, which is reserved",
            "7: the source has a `.` or `..` segment, which browsers remove before they ask",
            "8: the target must start with `http://`, `https://` or `/`",
            "/g /7 302",
        ]
    );
}

#[test]
fn what_would_be_misread_or_is_no_list_is_refused_whole() {
    for (input, cause) in [
        (&b"source,target,Status Code\n/a,/b,301"[..], "the column `Status Code` bears on redirects"),
        (b"slug,short link,url\na,go.example/a,/b", "`slug` and `short link` could both be the source"),
        (b"clicks,url\n5,https://t.example", "no column has a known name for the source"),
        (b"{\"long_url\": \"https://t.example\"}", "this is JSON"),
        (b"PK\x03\x04\x14\0", "saved as CSV"),
    ] {
        assert!(read_with(input, &Options::default()).unwrap_err().contains(cause), "{cause}");
    }
    let further_columns = read("https://go.example/a,https://t.example/,307,TRUE");
    assert!(further_columns[1].starts_with("1: `307` is in a column too many"), "{further_columns:?}");
}

#[test]
fn columns_that_do_not_bear_on_redirects_are_named_and_left_out() {
    assert_eq!(
        read("Title;To;;From\nSale;/b;;/a\n;https://t.example\nNone;;;/c"),
        [
            "table",
            "1: warning: these columns are not imported: `Title`",
            "/a /b 302",
            "(minted) https://t.example 302",
            "4: `/c` has no target beside it",
        ]
    );
}

#[test]
fn netlify_rules_are_read_from_the_top() {
    let rules = "/a /1\n/a/ /2\n/b/:x   /3/:x  302! # why\n/b/c /4\n/b/c/* https://t.example 308\nhttps://go.example/* /5\n\
                 /c /6 200\n/d /7 404\n/e id=:id /8\n/f /9 302 Country=fr\n/g* /10\nh /11\n/i /12 moved";
    assert_eq!(
        read(rules),
        [
            "Netlify",
            "/a /1 301 query",
            "2: line 1 matches first, and hides this rule",
            "/b/:x /3/:x 302 query pattern",
            "4: line 3 matches first, and hides this rule",
            "/b/c/* https://t.example 308 query pattern",
            "6: warning: rules with a host are tried before those without one, wherever they stand",
            "go.example/* /5 301 query pattern",
            "7: rewrites (200) are unsupported",
            "8: the status 404 is unsupported: it must be 301, 302, 307 or 308",
            "9: conditions such as `id=:id` are unsupported",
            "10: conditions such as `Country=fr` are unsupported",
            "11: the source has a `*` that is not a whole, final segment, which is unsupported",
            "12: the source `h` must start with `/`, `http://` or `https://`",
            "13: `moved` is not a status",
        ]
    );
}

#[test]
fn an_nginx_map_reads_the_same_with_or_without_its_block() {
    let want = ["nginx map", "/a https://t.example/;x#y 302 caseless", "/b c /d%22 302 caseless"];
    for text in [
        "/a 'https://t.example/;x#y';\n\"/b c\" \"/d\\\"\"; # why",
        "map $request_uri $to { default ''; /a \"https://t.example/;x#y\"; '/b c' /d\"; }",
        "map_hash_bucket_size 128;\nhttp {\nmap $uri\n $to\n{\n hostnames;\n /a\n  'https://t.example/;x#y'\n ;\n'/b c'\t'/d\"';\n}}",
    ] {
        assert_eq!(read(text), want, "{text:?}");
    }
}

#[test]
fn what_an_nginx_map_cannot_carry_over_is_reported() {
    let text = "map $uri $to {\ndefault /home;\n~^/a(.*) /b$1;\n/c /d${args};\ninclude more.map;\n/e /f\n/g /h;\n/i '/j;\n\
                /k?l=1 /m;\n}\nmap $http_user_agent $x { curl/8 /n; }\nserver { return 301 $to; }\n/o /p";
    assert_eq!(
        read(text),
        [
            "nginx map",
            "2: a default target is unsupported",
            "3: regular expressions are unsupported",
            "4: variables are unsupported",
            "5: `include` is not followed; import `more.map` itself",
            "6: the entry for `/e` does not end in `;`",
            "/g /h 302 caseless",
            "8: a quote is not closed",
            "9: a condition on the query is unsupported",
            "11: the map's key is not the path, which is unsupported",
            "12: `return` is not in a map",
            "13: the entry for `/o` does not end in `;`",
        ]
    );
}

#[test]
fn plain_pairs_are_a_map_unless_something_says_netlify() {
    let pairs = b"/a   /1  # why\n/b\t/2";
    assert_eq!(read(pairs), ["HAProxy or Apache map", "/a /1 302", "/b /2 302"]);
    for options in [
        Options { format: Some(Format::Netlify), ..Options::default() },
        Options { has_netlify_name: true, ..Options::default() },
    ] {
        assert_eq!(read_with(pairs, &options).unwrap(), ["Netlify", "/a /1 301 query", "/b /2 301 query"]);
    }
}

#[test]
fn a_bad_or_idle_line_does_not_change_the_format() {
    for (text, format, first_row) in [
        ("map $uri $to {\ndefault \"\";\n/a /b;\n}", "nginx map", "/a /b 302 caseless"),
        ("default 0;\n/a /b;", "nginx map", "/a /b 302 caseless"),
        ("/a\t/b;\n/c\t/d\n/e\t/f; # why", "nginx map", "/a /b 302 caseless"),
        ("/a /b\n/c /d\n/e /f\n/blog/* /n\nold-page /new", "Netlify", "/a /b 301 query"),
        ("/a\t/b  301\n/c\t/d\n/f\t/g 30l", "Netlify", "/a /b 301 query"),
        ("/a\t/b\n/blog/*\t/n/:splat", "Netlify", "/a /b 301 query"),
        ("/a\t/b # why\n/c\t/d #e", "table", "/a /b 302"),
        ("/a b;/c;\n/d; /e;", "table", "/a b /c 302"),
        ("https://t.example/?a=1,2\nhttps://t.example/b", "table", "(minted) https://t.example/?a=1,2 302"),
    ] {
        assert_eq!(read(text)[..2], [format, first_row], "{text:?}");
    }
}

#[test]
fn a_line_that_only_looks_like_a_row_is_reported() {
    for (text, cause) in [
        ("https://old.example/a,/x,301", "`301` is in a column too many"),
        ("https://t.example/a,promo", "the target must start with"),
        ("/a,/b\nhttps://old.example/a,", "has no target beside it"),
        ("/a,/b\n/c,/d\nhttps://old.example/a;https://t.example", "has no target beside it"),
        ("/a,/b\n/c,/d 301", "the target ends in a status"),
        ("/a,/b\n\"note\nline two\",/c", "a quote is not closed"),
        ("^/a/(.*)$\thttps://t.example/$1", "regular expressions"),
        ("/a/(.*) https://t.example/\\1", "regular expressions"),
        ("/a\thttps://t.example/%[path]", "variables"),
        ("http://old.example/a,https://old.example/a", "a loop"),
    ] {
        let items = read_with(text.as_bytes(), &Options { hosts: Hosts::All(None), ..Options::default() }).unwrap();
        assert!(items.last().unwrap().contains(cause), "{text:?}: {items:?}");
    }
    assert_eq!(read("/get([scope])\t/b"), ["table", "/get([scope]) /b 302"]);
    assert!(read("old.example https://t.example")[1].contains("is read as a path"));
}

#[test]
fn lines_keep_their_numbers_across_the_sample_and_buffer_ends() {
    let text: String = (1..=40_000).map(|number| format!("/{number:020},/t\r\n")).collect();
    let items = read(text + "/last");
    assert_eq!((items.len(), items.last().unwrap().as_str()), (40_002, "40001: `/last` has no target beside it"));
}
