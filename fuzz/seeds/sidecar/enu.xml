<ModelMetadata><SRS>ENU:48.1,11.5</SRS><SRSOrigin>0,0,520</SRSOrigin></ModelMetadata>
