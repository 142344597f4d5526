{{ config(materialized='ephemeral') }}

select nations.nation_key, nations.nation, regions.region
from {{ ref('stg_nations') }} as nations
inner join {{ ref('stg_regions') }} as regions on nations.region_key = regions.region_key
