<?xml version="1.0"?>
<ModelMetadata version="1"><SRS>EPSG:28355+5773</SRS><SRSOrigin>320000,5810000,0</SRSOrigin></ModelMetadata>
