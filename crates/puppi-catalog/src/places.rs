//! What each file or table last got from a destination.

use puppi_core::Result;
use puppi_core::state::place::{Place, PlaceRecord};

use crate::Transaction;
use crate::records::{decode, encode};
use crate::statement::query;

impl Transaction {
    /// The records of every place of this name, each with its server. That of the place's own server comes first.
    pub async fn places(&mut self, place: &Place) -> Result<Vec<(String, PlaceRecord)>> {
        let select = query("select server, json from places where name = $1 order by server = $2 desc, server");
        let rows = self.all::<(String, String)>(select.bind(&place.name).bind(&place.server)).await?;
        rows.into_iter().map(|(server, record)| Ok((server, decode(&record)?))).collect()
    }

    pub async fn all_places(&mut self) -> Result<Vec<(Place, PlaceRecord)>> {
        let rows = self.all::<(String, String, String)>(query("select name, server, json from places")).await?;
        rows.into_iter().map(|(name, server, record)| Ok((Place { name, server }, decode(&record)?))).collect()
    }

    pub async fn put_place(&mut self, place: &Place, record: &PlaceRecord) -> Result<()> {
        let put = query(
            "insert into places (name, server, json) values ($1, $2, $3)
             on conflict (name, server) do update set json = excluded.json",
        );
        self.execute(put.bind(&place.name).bind(&place.server).bind(encode(record)?)).await
    }
}
