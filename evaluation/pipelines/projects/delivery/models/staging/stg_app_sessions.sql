select session_id, platform, traffic_source, screens, started_at, _synced_at
from {{ source('raw', 'app_sessions') }}
where traffic_source <> 'bot'
