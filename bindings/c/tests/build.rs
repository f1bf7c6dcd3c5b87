fn main() -> Result<(), greenroom::build::Error> {
    greenroom::build::compile(&["../../bevy/tests/park.proto"])
}
