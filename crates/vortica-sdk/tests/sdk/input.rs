use std::ffi::OsStr;

use openvm_sdk::{F, StdIn};
use openvm_stark_backend::p3_field::PrimeField32;
use vortica_openvm::{Error, Input};

use crate::{file, from_windows};

fn parse(argument: impl AsRef<OsStr>) -> Result<Vec<Vec<u32>>, String> {
    let mut input = Input::default();
    input
        .push(argument.as_ref())
        .map_err(|error| error.to_string())?;
    let values = |item: &Vec<_>| item.iter().map(PrimeField32::as_canonical_u32).collect();
    Ok(input.items().iter().map(values).collect())
}

#[test]
fn hex_is_read_with_or_without_a_prefix_in_either_case() {
    for text in ["01ab0c", "0x01ab0c", "0X01AB0C", "01aB0c", " 0x01ab0c\r\n"] {
        assert_eq!(parse(text), Ok(vec![vec![0xab, 0x0c]]), "{text:?}");
    }
    assert_eq!(parse("01"), Ok(vec![vec![]]));
}

#[test]
fn field_elements_are_little_endian_and_must_be_bytes() {
    assert_eq!(parse("0207000000ff000000"), Ok(vec![vec![7, 255]]));
    for (text, cause) in [
        (
            "020700000007010000",
            "element 2 of item 1 of the input is 0x107",
        ),
        ("0201000078", "the field ends at 2013265920"),
    ] {
        assert!(parse(text).unwrap_err().contains(cause), "{text}");
    }
}

#[test]
fn a_json_file_gives_its_items_in_order_however_it_was_saved() {
    let json = "{\n  \"input\": [\"0x0107\", \"0209000000\"]\n}\n";
    let utf16 = from_windows(json)
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    for text in [json.into(), from_windows(json).into_bytes(), utf16] {
        let (_folder, path) = file("input", text);
        assert_eq!(parse(&path), Ok(vec![vec![7], vec![9]]));
    }
}

#[test]
fn a_bad_item_in_a_file_is_named() {
    let (_folder, path) = file("input.json", r#"{"input": ["01", "0x1"]}"#);
    assert!(
        parse(&path)
            .unwrap_err()
            .ends_with("item 2 has an odd number of hex digits")
    );
}

#[test]
fn the_sdks_input_keeps_its_items_and_is_refused_with_deferrals_or_more_than_bytes() {
    let mut from_sdk = StdIn::from_bytes(&[7, 0]);
    from_sdk.write_bytes(&[255]);
    let mut expected = Input::default();
    expected.push_bytes(&[7, 0]);
    expected.push_bytes(&[255]);
    assert_eq!(Input::try_from(from_sdk.clone()).unwrap(), expected);

    let mut wide = from_sdk.clone();
    wide.write_field(&[F::new(256)]);
    assert!(matches!(
        Input::try_from(wide),
        Err(Error::InputNotBytes {
            item: 3,
            place: 1,
            value: 256
        })
    ));

    from_sdk.deferrals.push(Default::default());
    assert!(matches!(Input::try_from(from_sdk), Err(Error::Deferrals)));
}
