//! Facts about the catalog itself.

use puppi_core::Result;

use crate::Transaction;
use crate::statement::query;

impl Transaction {
    pub async fn setting(&mut self, name: &str) -> Result<Option<String>> {
        Ok(self.first(query("select value from settings where name = $1").bind(name)).await?.map(|(value,)| value))
    }

    pub async fn put_setting(&mut self, name: &str, value: &str) -> Result<()> {
        let put = query(
            "insert into settings (name, value) values ($1, $2) on conflict (name) do update set value = excluded.value",
        );
        self.execute(put.bind(name).bind(value)).await
    }
}
