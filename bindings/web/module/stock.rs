//! The module that the npm package ships. The page describes the game.

greenroom_web::export_game!();
