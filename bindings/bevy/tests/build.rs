fn main() -> Result<(), greenroom::build::Error> {
    greenroom::build::compile(&["park.proto"])
}
