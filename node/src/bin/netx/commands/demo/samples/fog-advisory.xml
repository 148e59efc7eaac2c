<?xml version="1.0" encoding="UTF-8"?>
<alert xmlns="urn:oasis:names:tc:emergency:cap:1.2">
  <identifier>sample-2</identifier>
  <sender>alerts@weather.example</sender>
  <sent>2026-03-14T02:30:00+00:00</sent>
  <status>Actual</status>
  <msgType>Alert</msgType>
  <scope>Public</scope>
  <info>
    <category>Met</category>
    <event>Fog</event>
    <urgency>Expected</urgency>
    <severity>Minor</severity>
    <certainty>Likely</certainty>
    <headline>Dense fog on the coast road</headline>
    <description>Visibility is below 100 metres until mid-morning.</description>
    <area><areaDesc>Northmere coast</areaDesc></area>
  </info>
</alert>
