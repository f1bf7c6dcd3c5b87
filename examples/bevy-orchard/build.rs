fn main() -> Result<(), greenroom::build::Error> {
    greenroom::build::compile(&["proto/orchard.proto"])
}
