//! The list readers, on lists as people write them.

use std::io::{self, Cursor, Read};

use serde_json::{Value, json};
use shunt_engine::Status;
use shunt_lists::{DateOrder, Error, Format, Hosts, Import, Item, List, Options};
use shunt_primary::{ImportBatch, ImportRow, Imported, Verdict, rfc_3339};

/// Lists the details that have a value other than their default.
fn details_of(row: &ImportRow) -> String {
    let Value::Object(details) = json!(row.details()) else { return String::new() };
    let given = details.iter().filter(|(_, value)| ![json!(null), json!(false), json!([])].contains(value));
    let shown = given.map(|(name, value)| match name.strip_suffix("_at") {
        Some(name) => format!(" {name}={}", rfc_3339(value.as_u64().unwrap())),
        None => format!(" {name}={value}"),
    });
    shown.collect()
}

/// Returns the format, and then a line for each item.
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
            format!(
                "{source} {} {}{flags}{}",
                row.target().as_str(),
                u16::from(rules.redirect_status),
                details_of(&row)
            )
        }
        (line, Item::Repeat) => format!("{line}: repeat"),
        (line, Item::Warning(text)) => format!("{line}: warning: {text}"),
        (line, Item::Skipped(problem)) => format!("{line}: {}", problem.message),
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
            "go.example/x /4 302",
            "4: warning: `go.example` is read as a host, here and below; a source that is a path starts with `/`",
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
            "3: `2` is in a column too many; name the columns in a header, or quote a cell that holds the separator",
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
        (&b"from,short link,url\na,go.example/a,/b"[..], "`from` and `short link` could both be the source"),
        (b"Source,Link,Destination\nmail,go.example/a,/b", "`Source` and `Link` could both be the source"),
        (b"slug,target,destination\na,/b,/c", "`target` and `destination` could both be the target"),
        (b"name,url\na,https://t.example", "no column has a known name for the source"),
        (b"slug,ziel\na,https://t.example", "no column has a known name for the target"),
        (b"PK\x03\x04\x14\0", "saved as CSV"),
    ] {
        assert!(read_with(input, &Options::default()).unwrap_err().contains(cause), "{cause}");
    }
}

#[test]
fn columns_that_do_not_bear_on_redirects_are_named_and_left_out() {
    assert_eq!(
        read("Owner;To;;From\nSale;/b;;/a\n;https://t.example\nNone;;;/c"),
        [
            "table",
            "1: warning: these columns are not imported: `Owner`",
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
            "go.example/* /5 301 query pattern",
            "7: this serves a file, so the visits that it matches are misses",
            "/d / 404 query",
            "12: the source `h` must start with `/`, `http://` or `https://`",
            "13: `moved` is not a status",
        ]
    );
}

#[test]
fn an_nginx_map_reads_the_same_with_or_without_its_block() {
    let want = ["nginx", "/a https://t.example/;x#y 302 caseless", "/b c /d%22 302 caseless"];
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
            "nginx",
            "5: `more.map` cannot be included: includes cannot be followed here; `shunt import` with a file's name follows \
             them; its rules are missing",
            "6: the entry for `/e` does not end in `;`",
            "8: a quote is not closed",
            "13: the entry for `/o` does not end in `;`",
            "/g /h 302 caseless",
        ]
    );
}

#[test]
fn plain_pairs_are_a_map_unless_something_says_netlify() {
    let pairs = b"/a   /1  # why\n/b\t/2";
    assert_eq!(read(pairs), ["HAProxy or Apache map", "/a /1 302", "/b /2 302"]);
    for options in [Options { format: Some(Format::Netlify), ..Options::default() }, Options::for_file("_redirects")] {
        assert_eq!(read_with(pairs, &options).unwrap(), ["Netlify", "/a /1 301 query", "/b /2 301 query"]);
    }
}

#[test]
fn a_bad_or_idle_line_does_not_change_the_format() {
    for (text, format, first_row) in [
        ("map $uri $to {\ndefault \"\";\n/a /b;\n}", "nginx", "/a /b 302 caseless"),
        ("default 0;\n/a /b;", "nginx", "/a /b 302 caseless"),
        ("/a\t/b;\n/c\t/d\n/e\t/f; # why", "nginx", "/a /b 302 caseless"),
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
        ("https://old.example/a,https://old.example/a", "a loop"),
    ] {
        let items = read_with(text.as_bytes(), &Options { hosts: Hosts::All(None), ..Options::default() }).unwrap();
        assert!(items.last().unwrap().contains(cause), "{text:?}: {items:?}");
    }
    assert_eq!(read("/get([scope])\t/b"), ["table", "/get([scope]) /b 302"]);
    assert!(read("old.example https://t.example")[2].contains("is read as a path"));
}

#[test]
fn lines_keep_their_numbers_across_the_sample_and_buffer_ends() {
    let text: String = (1..=40_000).map(|number| format!("/{number:020},/t\r\n")).collect();
    let items = read(text + "/last");
    assert_eq!((items.len(), items.last().unwrap().as_str()), (40_002, "40001: `/last` has no target beside it"));
}

#[test]
fn an_export_reads_the_same_however_a_spreadsheet_saved_it() {
    let want = [
        "table",
        r#"go.example/a https://t.example/ 301 created=2024-03-25T17:20:00Z title="Sale, \"big\"" tags=["ads","eu"] imported_clicks=1200"#,
        "go.example/b /c 302 created=2024-04-01T00:00:00Z expires=2031-01-02T00:00:00Z disabled=true imported_clicks=7",
    ];
    for text in [
        "domain,shortCode,shortUrl,longUrl,title,tags,createdAt,hits,status,expires_at\n\
         DEFAULT,a,https://go.example/a,https://t.example/,\"Sale, \"\"big\"\"\",ads|eu,2024-03-25T13:20:00-04:00,1200,301,\n\
         go.example,b,,/c,,,2024-04-01,7.00E+00,Disabled,2031-01-02",
        "Exported from https://go.example on Monday;;\r\nShort link;;\r\n;;\r\n\
         Link;Destination URL;TITLE;Tags;Date created (UTC);Engagements;Status Code;Active;Expires\r\n\
         go.example/a;https://t.example/;Sale, \"big\";\"ads; eu\";25.03.2024 17:20;1.200;301,0;WAHR;-\r\n;;;\r\n\
         go.example/b;/c;;;01.04.2024;7,00;;FALSCH;02.01.31;;\r\n",
        "Title\tHost\tSlug\tURL\tTags\tCreated\tClicks\tPermanent\tDisabled\tValid until\n\
         Sale, \"big\"\tgo.example\ta\thttps://t.example/\tads, eu\t3/25/2024 5:20 PM\t1,200\tyes\tno\tnever\n\
         \thttps://go.example\t/b\t/c\t\t4/1/2024\t7\tno\tyes\t1/2/2031",
    ] {
        assert_eq!(read(text), want, "{text:?}");
    }
}

#[test]
fn a_date_is_read_in_any_usual_spelling() {
    for date in [
        "2024-03-05T17:20:00+0000",
        "2024-03-05T18:20:00.250+01:00",
        "2024-03-05 17:20:00",
        "2024-03-05 17:20:00 UTC",
        "2024/3/5 17:20",
        "5.3.2024 17:20:00",
        "5-Mar-24 5:20 pm",
        "March 5th, 2024 at 5:20:00\u{202f}PM",
        "Tue, 05 Mar 2024 12:20:00 -0500",
        "1709659200",
        "1709659200000",
        "45356,722222",
    ] {
        assert_eq!(
            read(format!("code;url;created\na;/b;{date}"))[1],
            "/a /b 302 created=2024-03-05T17:20:00Z",
            "{date}"
        );
    }
}

#[test]
fn a_date_that_could_be_two_is_not_guessed() {
    let text = b"code,url,created,expires\na,/1,05/03/2024,\nb,/2,,05/03/2031";
    let advice = "may have the day or the month first; name --date-order, or write it as 2030-01-31";
    assert_eq!(
        read(text)[1..],
        [
            format!("2: warning: `05/03/2024` under `created` {advice}; it is left out"),
            "/a /1 302".into(),
            format!("3: `05/03/2031` under `expires` {advice}"),
        ]
    );
    let told = read_with(text, &Options { date_order: Some(DateOrder::Dmy), ..Options::default() }).unwrap();
    assert_eq!(told[1..], ["/a /1 302 created=2024-03-05T00:00:00Z", "/b /2 302 expires=2031-03-05T00:00:00Z"]);
}

#[test]
fn a_row_with_a_custom_link_gives_two_links_and_one_total() {
    assert_eq!(
        read(
            "Link,Custom Link,Long URL,Clicks\ngo.example/Zx8,https://b.example/sale,/1,5\ngo.example/Ab3,-,/2,\n,,https://t.example,"
        )[1..],
        [
            "b.example/sale /1 302 imported_clicks=5",
            "go.example/Zx8 /1 302",
            "go.example/Ab3 /2 302",
            "(minted) https://t.example 302"
        ]
    );
    assert_eq!(read("keyword,short url,url\na,https://go.example/s/a,/1")[1..], ["go.example/s/a /1 302"]);
}

#[test]
fn a_cell_that_would_change_an_answer_spoils_its_row_and_any_other_only_itself() {
    let rows =
        "source,target,code,regex,password,hits\n/a,/1,410\n/b,/2,soon\n/c,/3,,1\n/d,/4,,,yes\n/e,/5,307,0,,1.2K";
    assert_eq!(
        read(rows)[1..],
        [
            "/a / 410",
            "3: `soon` under `code` is neither a status, such as 301, nor a state, such as `active` or `disabled`",
            "5: warning: the link has a password that the list does not give, so it is imported as disabled",
            "/d /4 302 disabled=true",
            "6: warning: `1.2K` under `hits` is not a whole number; it is left out",
            "/e /5 307",
        ]
    );
}

#[test]
fn a_title_may_span_lines_but_a_stray_quote_takes_no_other_row_with_it() {
    let rows = "code,url,title\na,/1,\"one\r\n\r\n# two\"\nb,/2,\"stray\nc,/3,\"fine\"\n\"d,/4\ne,/5,5\"\nf,/6,\"open\ng,/7,'=1";
    assert_eq!(
        read(rows)[1..],
        [
            r#"/a /1 302 title="one\n\n# two""#,
            "5: a quote is not closed",
            r#"/c /3 302 title="fine""#,
            "7: a quote is not closed",
            r#"/e /5 302 title="5\"""#,
            "9: a quote is not closed",
            r#"/g /7 302 title="=1""#,
        ]
    );
    assert_eq!(read("title,code,url\n# why\n#1 hit,a,/1")[1..], [r##"/a /1 302 title="#1 hit""##]);
}

#[test]
fn cloudflares_longest_subpath_comes_first() {
    let rules = "go.example/,https://t.example/,,,,TRUE,FALSE\ngo.example/a,https://t.example/b?c,308,true,true,true\n\
                 https://go.example/d,https://t.example/e\ngo.example/f/*,https://t.example/,301,,,true\nold.example,https://t.example/";
    let want = [
        "Cloudflare",
        "go.example/a https://t.example/b?c 308 query",
        "go.example/d https://t.example/e 301",
        "4: subpaths of a source with `*` or `:name` are unsupported",
        "old.example/ https://t.example/ 301",
        "go.example/a/* https://t.example/b/:splat?c 308 query pattern",
        "go.example/* https://t.example/ 301 pattern",
    ];
    assert_eq!(read(rules), want);
    assert_eq!(read(rules.replace(',', ";")), want);
    let named = Options { format: Some(Format::Cloudflare), ..Options::default() };
    assert_eq!(
        read_with(b"go.example/a,https://t.example/", &named).unwrap()[1],
        "go.example/a https://t.example/ 301"
    );
}

#[test]
fn a_broken_json_line_spoils_no_other() {
    let lines = [
        r#"{"code": "cut", "long_url": "/"#,
        r#"{"alias": "100%", "long_url": "/1", "title": "}\"{", "metadata": {"data": [1]}, "short_url": "x"}"#,
        r#"{"code": "open", "long_url": "/2","#,
        r#"{"code": "b", "long_url": "/3", "colour": "red"}"#,
        "plain words",
        r#"{"code": "c", "long_url": "/4", "starts_at": "2031-01-02", "expires_at": "2030-01-02"}"#,
        r#"{"code": "d" "long_url": "/5"}"#,
        r#"{"code": "e/*", "domain": "go.example", "long_url": "/6", "redirect_status": 308.0, "clicks": "7"}"#,
    ];
    assert_eq!(
        read(lines.join("\r\n")),
        [
            "JSON Lines",
            "1: the object is not closed",
            r#"/100%25 /1 302 title="}\"{" metadata="{\"data\":[1]}""#,
            "3: the object is not closed",
            "4: `colour` is not a known field",
            "5: `plain words` is not a JSON object",
            "6: `starts_at` must be before the link expires",
            "7: the object is not JSON: expected `,` or `}`",
            "go.example/e/* /6 308 pattern imported_clicks=7",
        ]
    );
}

#[test]
fn kutts_listing_reads_the_same_in_any_layout_and_at_any_length() {
    let link = |number: usize| {
        json!({"id": "x", "address": format!("a{number}"), "link": format!("https://go.example/a{number}"), "domain": null,
            "target": "https://t.example/", "description": "Café", "visit_count": 3, "banned": number == 1,
            "password": number == 2, "created_at": "2024-03-05T17:20:00.000Z", "expire_in": null})
    };
    let links: Vec<Value> = (0..2000).map(link).collect();
    let page = json!({"total": 2000, "limit": 2000, "skip": 0, "data": links});
    let items = read(page.to_string());
    let start = "https://t.example/ 302 created=2024-03-05T17:20:00Z";
    assert_eq!(
        items[..3],
        [
            "Kutt".into(),
            format!(r#"go.example/a0 {start} title="Café" imported_clicks=3"#),
            format!(r#"go.example/a1 {start} disabled=true title="Café" imported_clicks=3"#),
        ]
    );
    assert!(items[3].ends_with("`a2` has a password, which Kutt does not export, so it is imported as disabled"));
    assert_eq!(items[4], format!(r#"go.example/a2 {start} disabled=true title="Café" imported_clicks=3"#));
    assert_eq!(items.len(), 2002);
    let pages =
        format!("{}{}", json!({"data": links[..900], "total": 2000}), json!({"total": 2000, "data": links[900..]}));
    for text in [
        format!("{page:#}"),
        page.to_string().replace("\"data", "\n\"data"),
        json!(links).to_string(),
        links.iter().map(|it| format!("{it}\n")).collect(),
        pages,
    ] {
        let other = read(text);
        assert!(other[..3] == items[..3] && other[4..] == items[4..]);
    }

    let last = |text: &str| read(text).pop().unwrap();
    assert!(last(&json!({"total": 12, "data": [link(0)]}).to_string()).contains("has 1 of 12 links"));
    assert!(last(json!([link(0)]).to_string().trim_end_matches(']')).contains("may have been cut short"));
}

#[test]
fn cloudflare_rules_read_the_same_with_tabs() {
    let rules = "https://a.example/x,https://t.example/,302,TRUE\nhttps://a.example/y,https://t.example/y,301";
    assert_eq!(read(rules)[0], "Cloudflare");
    assert_eq!(read(rules.replace(',', "\t")), read(rules));
}

#[test]
fn a_sheet_may_have_braces_in_a_target_and_a_year_of_the_last_century() {
    let sheet = read("code,url,created\na,https://t.example/?u=%{x},3/25/99");
    assert_eq!(sheet[1], "/a https://t.example/?u=%{x} 302 created=1999-03-25T00:00:00Z");
}

#[test]
fn a_column_for_status_codes_takes_no_flag_and_no_state() {
    assert_eq!(
        read("from,dest,HTTP status\n/a,/1,TRUE\n/b,/2,0\n/c,/3,410\n/d,/4,Permanent\n/e,/5,")[1..],
        [
            "2: `TRUE` under `HTTP status` is not a status, such as 301",
            "3: `0` under `HTTP status` is not a status, such as 301",
            "/c / 410",
            "/d /4 301",
            "/e /5 302",
        ]
    );
}

#[test]
fn no_row_that_starts_with_a_hash_vanishes_unless_it_is_plainly_a_comment() {
    assert_eq!(
        read("id,from,to\n#N/A,/a,/1\n#7,/b,/2\n\"#8\",/c,/3\n# why,/d,/4\n#/e,/5\n9,\"#NV\",/6\n#REF!")[2..],
        [
            "/a /1 302",
            "3: warning: the line looks like a row, but starts with `#`, so it is read as a comment",
            "4: warning: the line looks like a row, but starts with `#`, so it is read as a comment",
            "7: `#NV` under `from` is a spreadsheet's error value",
            "8: `#REF!` has no target beside it",
        ]
    );
}

#[test]
fn the_default_status_and_query_rule_hold_in_every_format() {
    let options =
        Options { redirect_status: Some(Status::PermanentRedirect), forward_query: Some(true), ..Options::default() };
    for (text, row) in [
        ("/a /b", "/a /b 308 query"),
        ("/a /b;", "/a /b 308 query caseless"),
        (r#"{"code": "a", "long_url": "/b"}"#, "/a /b 308 query"),
        (r#"{"code": "a", "long_url": "/b", "redirect_status": 302, "forward_query": false}"#, "/a /b 302"),
        (r#"{"address": "a", "target": "/b"}"#, "/a /b 308 query"),
        ("a.example/a,https://t.example/,,FALSE", "a.example/a https://t.example/ 308"),
        ("Redirect from,Redirect to\n/a,/b", "/a /b 308 query"),
        ("from,to,permanent\n/a,/b,no", "/a /b 302 query"),
    ] {
        assert_eq!(read_with(text.as_bytes(), &options).unwrap().pop().unwrap(), row, "{text:?}");
    }
}

#[test]
fn cloudflare_pages_has_its_own_defaults_and_ignores_some_of_netlifys_rules() {
    let rules = b"/a /a/\n/a/ /1?x 301\n/b/* /2/:splat#?\n/b /3\n/b/c /4\nhttps://go.example/d /5\n/e /6 301!\n/a /7";
    assert_eq!(
        read_with(rules, &Options { format: Some(Format::CloudflarePages), ..Options::default() }).unwrap(),
        [
            "Cloudflare Pages",
            "/a /a/ 302 query",
            "/a/ /1?x 301",
            "/b/* /2/:splat#? 302 query pattern",
            "/b /3 302 query",
            "5: line 3 matches first, and hides this rule",
            "6: Cloudflare Pages ignores a rule with a host in its source",
            "7: Cloudflare Pages ignores a rule with `!` after its status",
            "8: line 1 matches first, and hides this rule",
        ]
    );
}

#[test]
fn a_row_has_a_bounded_number_of_sources() {
    let links: Vec<String> = (0..1001).map(|number| format!("a{number}")).collect();
    assert_eq!(
        read(format!("custom links,url\n{},/b", links.join(" ")))[1..],
        ["2: the row has more than 1000 sources"]
    );
}

#[test]
fn a_reader_that_panics_is_not_taken_for_the_end_of_the_list() {
    struct Broken;
    impl Read for Broken {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            panic!("the reader is broken");
        }
    }
    let start: String = (0..40_000).map(|number| format!("/{number},/t\n")).collect();
    let write = |batch: ImportBatch| {
        let results = vec![Verdict::Created; batch.rows.len()];
        Ok::<_, Error>(Imported { results, ..Imported::default() })
    };
    let report = Import::default().report(Cursor::new(start).chain(Broken), write, 0);
    assert!(report.unwrap_err().to_string().contains("a bug in shunt"));
}

#[test]
fn a_header_tells_a_table_with_statuses_from_netlifys_rules() {
    for text in ["from\tto\tstatus\n/a\t/1\t308", "from, to, status\n/a, /1, 308"] {
        assert_eq!(read(text), ["table", "/a /1 308"], "{text:?}");
    }
    for text in ["from\tto\tstatus\n/a/*\t/1\t308", "from\tto\tstatus\n/a /1 308"] {
        assert_eq!(read(text)[0], "Netlify", "{text:?}");
    }
}
